# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Python's ctypes declarations against the C headers, as the compiler reads them."""

import ctypes
import json
import re
from pathlib import Path

import ktap
from binding import PACKAGE
from programs import run

from xgather import _native

INCLUDE = PACKAGE / "../../include"
STRUCTS = {"xg_job_opts": _native.JobOpts, "xg_table_opts": _native.TableOpts,
           "xg_bags": _native.Bags, "xg_optimiser": _native.Optimiser, "iovec": _native.Iovec,
           "xg_files": _native.Files, "xg_sort_opts": _native.SortOpts,
           "xg_layout": _native.Layout, "xg_shard": _native.Shard,
           "xg_table_step": _native.TableStep, "xg_plan_opts": _native.PlanOpts,
           "xg_estimate_opts": _native.EstimateOpts,
           "xg_stats": _native.Stats, "xg_acceleration": _native.Acceleration}
ENUMS = {"xg_mode": ("XG_MODE_", _native.MODES), "xg_type": ("XG_", _native.TYPES),
         "xg_operator": ("XG_", _native.OPERATORS),
         "xg_precision": ("XG_PRECISION_", _native.PRECISIONS),
         "xg_storage": ("XG_STORAGE_", _native.STORAGES), "xg_route": ("XG_ROUTE_", _native.ROUTES),
         "xg_rule": ("XG_RULE_", _native.RULES), "xg_key_type": ("XG_KEY_", _native.KEY_TYPES)}
SCALARS = {"void": None, "bool": ctypes.c_bool, "_Bool": ctypes.c_bool, "int": ctypes.c_int,
           "float": ctypes.c_float, "double": ctypes.c_double, "size_t": ctypes.c_size_t,
           **{f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}")
              for sign in ("", "u") for bits in (8, 16, 32, 64)}}

TREE = json.loads(run("clang-19", "-fsyntax-only", "-Xclang", "-ast-dump=json",
                      INCLUDE / "xgather_sort.h"))


def declarations(kind):
    return {node["name"]: node for node in TREE["inner"] if node["kind"] == kind and "name" in node}


def members(node, kind):
    return [member for member in node.get("inner", []) if member["kind"] == kind]


def fields_of(record):
    """The first member of an anonymous union stands for it."""
    unions = iter(members(record, "RecordDecl"))
    return [field if "name" in field else members(next(unions), "FieldDecl")[0]
            for field in members(record, "FieldDecl")]


def matches(declared, ours):
    """Whether a ctypes type can stand for a C type. c_void_p stands for any data pointer."""
    declared = declared.replace("const ", "").strip()
    if function := re.fullmatch(r"(.*)\(\*\)\((.*)\)", declared):
        return issubclass(ours, ctypes._CFuncPtr) and all_match(
            [function[1], *function[2].split(",")], [ours._restype_, *ours._argtypes_])
    if declared == "char *":
        return ours is ctypes.c_char_p
    if declared.endswith("*"):
        return ours is ctypes.c_void_p or (issubclass(ours, ctypes._Pointer)
                                           and matches(declared[:-1], ours._type_))
    if declared.startswith("struct "):
        return ours is STRUCTS[declared.removeprefix("struct ")]
    return ours is (ctypes.c_int if declared.startswith("enum ") else SCALARS[declared])


def all_match(declared, ours):
    return len(declared) == len(ours) and all(map(matches, declared, ours))


def assert_in_c(facts):
    Path("facts.c").write_text('#include "xgather_sort.h"\n' +
                               "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts))
    run("clang-19", "-fsyntax-only", "-I", INCLUDE, "facts.c")


def test_the_comparison_notices_differences():
    for declared, ours in [("uint32_t", ctypes.c_int), ("float", ctypes.c_int),
                           ("size_t", ctypes.c_void_p), ("const float *", ctypes.c_size_t),
                           ("struct xg_bags *", ctypes.POINTER(_native.Files)),
                           ("int (*)(void *, int)", _native.Interrupted)]:
        assert not matches(declared, ours), declared


def test_structs():
    records, facts = declarations("RecordDecl"), []
    assert set(STRUCTS.values()) == {item for item in vars(_native).values()
                                     if isinstance(item, type(ctypes.Structure))}
    for name, struct in STRUCTS.items():
        fields = fields_of(records[name])
        assert [field["name"] for field in fields] == [field for field, _ in struct._fields_], name
        for declared, (field, ours) in zip(fields, struct._fields_):
            assert matches(declared["type"]["qualType"], ours), (name, field)
            facts.append(f"offsetof(struct {name}, {field}) == {getattr(struct, field).offset}")
        facts.append(f"sizeof(struct {name}) == {ctypes.sizeof(struct)}")
    assert_in_c(facts)
    for name, packer in [("xg_bags", _native.BAGS), ("xg_optimiser", _native.OPTIMISER),
                         ("xg_table_step", _native.TABLE_STEP)]:
        numbers = range(1, len(STRUCTS[name]._fields_) + 1)
        struct = STRUCTS[name].from_buffer_copy(packer.pack(*numbers))
        assert packer.size == ctypes.sizeof(struct)
        for number, (field, _) in zip(numbers, struct._fields_):
            value = getattr(struct, field)
            assert value == number or ctypes.cast(value, ctypes.c_void_p).value == number


def test_enums_and_limits():
    enums = {name: node for name, node in declarations("EnumDecl").items() if name[:3] == "xg_"}
    assert enums.keys() == ENUMS.keys()
    values = {f"XG_{name}": value for name, value in vars(_native).items() if name[:4] == "MAX_"}
    assert values
    for name, (prefix, choices) in ENUMS.items():
        ours = {prefix + choice.upper(): value for choice, value in choices.items()}
        assert ours.keys() == {item["name"] for item in members(enums[name], "EnumConstantDecl")}
        values.update(ours)
    assert_in_c(f"{name} == {value}" for name, value in values.items())


def test_prototypes():
    functions = declarations("FunctionDecl")
    for name, ours in _native._PROTOTYPES.items():
        result = functions[name]["type"]["qualType"].partition("(")[0]
        arguments = [node["type"]["qualType"] for node in members(functions[name], "ParmVarDecl")]
        assert all_match([result, *arguments], ours), name
    called = {name for path in (PACKAGE / "xgather").rglob("*.py")
              for name in re.findall(r"\blib\.(xg_\w+)", path.read_text())}
    assert called == _native._PROTOTYPES.keys()


ktap.run_tests(globals())
