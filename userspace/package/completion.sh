# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Bash completion for xgather and xgatherd. It reads their --help, and otherwise leaves file names.

# Prints the words that may follow a command, given as the arguments.
_xgather_words() {
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} help

	help=$("$@" --help 2>/dev/null)
	if [[ $word == -* ]]; then
		grep -oP '^ +(-., )?\K--[a-z-]+' <<<"$help"
	elif [[ $previous == --* ]]; then
		grep -oP "^ +\\Q$previous\\E \\K\\S+\\|\\S+" <<<"$help" | tr '|' ' '
	elif (($# == 1)); then
		grep -oP '^  \K[a-z]+(?=  )' <<<"$help"
	elif (($# == 2 && COMP_CWORD == 2)); then
		grep -oP "^(Usage:| ) xgather \\Q$2\\E \\K[a-z|]+" <<<"$help" | tr '|' ' '
	fi
}

_xgather() {
	local command=("$1") word

	[[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]] || return 0
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		# Only these take --help after a second word; any other might be carried out.
		[[ $word != -* && "${command[*]:1} $word" =~ ^(\ [a-z]+|lab\ run|bench\ [a-z]+)$ ]] || break
		command+=("$word")
	done
	mapfile -t COMPREPLY < <(compgen -W "$(_xgather_words "${command[@]}")" -- "$2")
}

complete -o default -F _xgather xgather xgatherd
