/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * libxgather: embedding-bag lookups on tables that are sharded over the ranks of a job.
 *
 * Calls return 0 or a negative errno, and xg_error() then describes the failure. Any thread may
 * call, and lookups run beside other calls. A "collective" call is made by every rank, in the same
 * order, so one thread of a rank makes them or its threads take turns.
 * Option structs start with their own size, so that they can grow; zero selects each default.
 *
 * A call uses the memory that it is given only until it returns, whether or not it succeeds. There
 * are three exceptions: a table's shard, some arrays of xg_lookup_start(), and a job's context.
 *
 *   -EINVAL, -ERANGE   a bad argument; the job carries on
 *   -ENOMEM            memory ran out; the job ends only if rows were already being changed
 *   -EINTR             the job's interrupted() returned non-zero; the job has ended
 *   -ETIMEDOUT         this rank found a peer silent; the job has ended
 *   -ECONNABORTED      another rank ended the job, and xg_error() has its cause
 */
#ifndef XGATHER_H
#define XGATHER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define XG_API __attribute__((visibility("default")))

#define XG_MAX_DIM 65536
#define XG_MAX_TABLES 4096

struct xg_job;
struct xg_table;
struct xg_request;
struct xg_plan;

/* Why this thread's last call failed: one line, valid until its next call. */
XG_API const char *xg_error(void);

struct xg_job_opts {
	size_t size;
	const char *fabric;    /* path of the fabric file; default $XGATHER_FABRIC */
	const char *name;      /* a job in that file; default $XGATHER_JOB, or the only job */
	const int *rank;       /* default from the launcher, such as torchrun, mpirun or srun */
	uint32_t timeout_ms;   /* silence that fails a peer; default $XGATHER_TIMEOUT, or 10 s */
	uint32_t wait_ms;      /* longest wait for live peers; default $XGATHER_WAIT, or an hour */
	bool per_row;	       /* a baseline for benchmarks: no caching and no summing on the way */
	const int *world_size; /* the number of ranks; default from the launcher */
	/*
	 * A call that waits invokes this on its own thread, after a signal and at least every
	 * 100 ms. If it returns non-zero, the job ends, the other ranks are told, and the call
	 * returns -EINTR. It must not call the library on this job.
	 */
	int (*interrupted)(void *context);
	void *context;		 /* in use until the job is freed */
	const char *master_addr; /* rank 0's host, with no fabric file; default $MASTER_ADDR */
	uint16_t master_port;	 /* its UDP port; default $MASTER_PORT */
	/*
	 * Bounds the memory of the rows that this rank caches and of the tables that it copies. The
	 * default is $XGATHER_HOST_CACHE megabytes, or else an even share of all the tables.
	 */
	const uint64_t *host_cache_bytes;
	/*
	 * The most sockets and threads to use. The job runs with the least that any rank allows.
	 * The default is $XGATHER_CHANNELS, or else one for every two of this rank's cores, up
	 * to 4.
	 */
	uint32_t channels;
};

/*
 * Collective. Starts a thread that serves this rank's shards until xg_leave() or xg_abort().
 * opts may be NULL. With no fabric file the ranks meet at $MASTER_ADDR, and run unaccelerated.
 * With no launcher either, the job has a single rank.
 *
 * It waits for late ranks for wait_ms if that is set, or else for the time-out if that is set, or
 * else for an hour.
 */
XG_API int xg_join(const struct xg_job_opts *opts, struct xg_job **job);

/*
 * Collective. Serves until every rank has called it. Frees the job and its tables, also on error.
 */
XG_API int xg_leave(struct xg_job *job);

/*
 * Fails the calls of every other rank with cause, then frees the job and its tables. Calls that
 * this rank's other threads are making, or are about to make, fail with -ECONNABORTED.
 */
XG_API void xg_abort(struct xg_job *job, const char *cause);

XG_API int xg_rank(const struct xg_job *job);
XG_API int xg_world_size(const struct xg_job *job);

/* A random number that all ranks share, new for each run of the job. */
XG_API uint64_t xg_run_id(const struct xg_job *job);

/* Collective. */
XG_API int xg_barrier(struct xg_job *job);

/*
 * Collective: a barrier at which a rank may report a failure (NULL for none). If any does, all get
 * -ECANCELED, with the text of the lowest such rank in xg_error(), and the job carries on.
 */
XG_API int xg_agree(struct xg_job *job, const char *failure);

/*
 * Makes the calling thread's next collective call fail with -EINVAL on every rank, unless all ranks
 * gave the same text. The error quotes the first 255 bytes of two texts that differ. Use it for
 * what the library can't see, such as the type of the elements in a buffer. NULL withdraws the
 * text.
 */
XG_API void xg_expect(struct xg_job *job, const char *description);

/* How sums are computed, and how wide they travel. */
enum xg_precision {
	XG_PRECISION_AUTO, /* FP32 additions, in an order that varies */
	/*
	 * Reproducible, but not exact: the same bits on every run, fabric and layout. Each cell is
	 * first rounded to 24 bits below the largest magnitude in its column.
	 */
	XG_PRECISION_FIXED,
	XG_PRECISION_IEEE, /* another name for XG_PRECISION_AUTO */
	XG_PRECISION_HALF, /* as accurate as a bfloat16 sum or better, at half the bytes */
};

/* How a table's cells are kept in memory. It doesn't change the accuracy of their sums. */
enum xg_storage {
	XG_STORAGE_FLOAT32,
	XG_STORAGE_FLOAT16,
	XG_STORAGE_BFLOAT16,
	/*
	 * A row is a byte for each cell, then a float scale and a float bias, as in FBGEMM. A cell
	 * is byte * scale + bias. Such a table can't be split by columns, or trained.
	 */
	XG_STORAGE_INT8,
};

enum xg_route {
	XG_ROUTE_AUTO,
	XG_ROUTE_SWITCHED, /* switches cache and add the rows; not with several column groups */
	XG_ROUTE_DIRECT,   /* switches only forward, which costs the least CPU */
};

/*
 * Where a table lives. Row r is in row group r % row_groups, and the columns are divided evenly
 * among the column groups. Each pair of groups is a shard, and a rank may own one shard or none.
 */
struct xg_layout {
	size_t size;
	bool copied; /* every rank has the whole table; the other fields are then ignored */
	enum xg_route route;
	uint32_t row_groups;	/* default: as many as use every rank */
	uint32_t column_groups; /* default 1 */
	/*
	 * The ranks of row group 0's shards, then of row group 1's, and so on, and then the same
	 * for each further replica. The default is 0, 1, 2...
	 */
	const int *owners;
	uint32_t replicas; /* of the whole table, each on ranks of its own; default 1 */
};

struct xg_table_opts {
	size_t size;
	uint64_t rows; /* of the whole table; rows x ceil(dim / 64) is at most 2^32 */
	uint32_t dim;
	enum xg_precision precision;
	/*
	 * This rank's shard, row-major, as xg_table_shard() describes it. It is not copied, and
	 * other ranks read it at any time until the table or the job is freed. Only the library's
	 * calls on this table may write to it.
	 */
	union {
		float *shard;
		void *cells; /* the same, for any storage */
	};
	const struct xg_layout *layout; /* default: row r on rank r % world_size */
	enum xg_storage storage;
	float bag_length; /* the mean, if it is known: a hint for choosing the layout and route */
};

/* One rank's part of a table: row i of the shard is row first_row + i * row_step of the table. */
struct xg_shard {
	size_t size;
	uint64_t rows; /* 0 if the rank owns nothing */
	uint64_t first_row;
	uint64_t row_step;
	uint32_t first_column;
	uint32_t columns;
	size_t row_bytes;
};

/* The shard that a rank would have of a table with these options. Set shard->size first. */
XG_API int xg_table_shard(const struct xg_job *job, const struct xg_table_opts *opts, int rank,
			  struct xg_shard *shard);

/* The rows of this rank's shard in the default layout, where it holds row r at r / world_size. */
XG_API uint64_t xg_shard_rows(const struct xg_job *job, uint64_t rows);

/* Collective. If any rank's options are bad or differ, all get -EINVAL. The job owns the table. */
XG_API int xg_table_create(struct xg_job *job, const struct xg_table_opts *opts,
			   struct xg_table **table);

/*
 * Collective. It waits for this rank's lookups in the table, and no thread may start another. The
 * shard is then the caller's again.
 */
XG_API int xg_table_free(struct xg_job *job, struct xg_table *table);

enum xg_mode {
	XG_MODE_SUM,
	XG_MODE_MEAN,
	XG_MODE_MAX,
};

/* Bags from one table. Bag b is ids[offsets[b]] up to ids[offsets[b + 1]]; an empty one gives 0. */
struct xg_bags {
	size_t size;
	struct xg_table *table;
	enum xg_mode mode;
	size_t count;
	const int64_t *offsets; /* count + 1 of them, rising from 0 to id_count */
	const int64_t *ids;
	size_t id_count;
	float *out;		  /* a row of dim floats for each bag */
	size_t out_stride;	  /* floats between rows of out, or of gradient; default dim */
	const int32_t *offsets32; /* instead of offsets */
	const int32_t *ids32;	  /* instead of ids */
	const float *weights;	  /* one for each id; for sums only */
	const int64_t *padding;	  /* an id that counts for nothing, not even in a mean's divisor */
	const float *gradient;	  /* of out, which xg_update() reads instead */
};

/* Pools the bags of an array of lookups. Arguments are checked before any output is written. */
XG_API int xg_lookup(struct xg_job *job, const struct xg_bags *lookups, size_t count);

/*
 * The same in the background. Until xg_wait() returns, leave the offsets and ids unchanged, and
 * neither read nor write the outputs. The structs, weights and padding ids are copied.
 */
XG_API int xg_lookup_start(struct xg_job *job, const struct xg_bags *lookups, size_t count,
			   struct xg_request **request);

/* Whether xg_wait() would return without waiting. Only xg_wait() completes the outputs. */
XG_API bool xg_done(struct xg_request *request);

/* Frees the request, also on error. Wait for each request before the job is freed. */
XG_API int xg_wait(struct xg_request *request);

/* g is the sum of all ranks' gradients for a row. docs/library.md has each rule in full. */
enum xg_rule {
	XG_RULE_SGD,		 /* row -= rate * g */
	XG_RULE_ROWWISE_ADAGRAD, /* state += mean(g^2); row -= rate * g / (sqrt(state) + epsilon) */
	XG_RULE_ADAGRAD,	 /* the same, with state += g^2 for each cell */
	XG_RULE_ADAM,		 /* lazy, as torch.optim.SparseAdam is */
};

struct xg_optimiser {
	size_t size;
	enum xg_rule rule;
	float rate;
	float epsilon;
	/*
	 * Adagrad's sums, SGD's momentum or Adam's first moments. Row-wise Adagrad has one for each
	 * row of this rank's shard, and the others have one for each of its cells.
	 */
	float *state;
	float *second_moments; /* Adam's, one for each cell */
	float weight_decay;
	float gradient_scale; /* multiplies g; default 1, and 1 / world_size takes the mean */
	double momentum;      /* SGD's, or Adam's beta1 */
	double beta2;
	uint64_t step; /* Adam's count of updates, this one included */
};

/*
 * Collective: the backward pass of some lookups on one table, and a step by the sum of all ranks'
 * gradients. A rank may have no lookups. It first waits for this rank's lookups in the table. Once
 * it returns, no lookup on any rank sees an older row. If any rank's arguments are bad, or the
 * ranks' tables or optimisers differ, all get -EINVAL and nothing changes.
 */
XG_API int xg_update(struct xg_job *job, struct xg_table *table, const struct xg_bags *lookups,
		     size_t count, const struct xg_optimiser *optimiser);

/* One table's part of an update. */
struct xg_table_step {
	size_t size;
	struct xg_table *table;
	const struct xg_bags *lookups;
	size_t count;
	const struct xg_optimiser *optimiser;
};

/* Collective: xg_update() of several different tables, in one exchange. */
XG_API int xg_update_tables(struct xg_job *job, const struct xg_table_step *steps, size_t count);

/*
 * Collective, with the same guarantees: any rank may replace any rows. values has dim floats for
 * each id. Of several values for a row, the last from the highest rank is kept.
 */
XG_API int xg_replace(struct xg_job *job, struct xg_table *table, const int64_t *ids,
		      const float *values, size_t count);

/*
 * Replaces rows while the other ranks go on serving, with no call on their part. Once it returns,
 * no lookup that any rank starts sees an older row. No bag ever gets half of a row, and all other
 * rows stay cached. Only one rank at a time may publish, and not during a collective call on the
 * table. A table of fixed precision needs xg_replace() instead.
 */
XG_API int xg_publish(struct xg_job *job, struct xg_table *table, const int64_t *ids,
		      const float *values, size_t count);

struct xg_plan_opts {
	size_t size;
	bool training;
	enum xg_rule rule; /* in training */
	uint32_t batch;	   /* bags of each table that a rank looks up at once; default 128 */
	/*
	 * The most that a rank's shards and copies of these tables may take. By default a rank's
	 * shards take up to a quarter more than an even share, where the fixed layouts allow that.
	 */
	uint64_t memory_bytes;
	/* Of all ranks, in a job so short that filling the caches matters; default endless. */
	uint64_t samples;
};

/*
 * Collective: chooses layouts for an array of tables that are to be looked up together, from their
 * options and the fabric file. It reads no shard, and keeps any layout that is set. opts may be
 * NULL. All ranks get the same plan, which is made from rank 0's opts and bag lengths. If the
 * ranks' tables are bad or differ, or if no plan fits the memory, all get -EINVAL.
 */
XG_API int xg_plan(struct xg_job *job, const struct xg_table_opts *tables, size_t count,
		   const struct xg_plan_opts *opts, struct xg_plan **plan);

/* For the table's options. Every field is set. It lasts until the plan is freed. */
XG_API const struct xg_layout *xg_plan_layout(const struct xg_plan *plan, size_t table);

/* A line for each table, and one on memory. It lasts until the plan is freed. */
XG_API const char *xg_plan_text(const struct xg_plan *plan);

/* Tables that were created with its layouts don't need it. plan may be NULL. */
XG_API void xg_plan_free(struct xg_plan *plan);

/* The cluster and the work that an estimate is for. docs/cli.md has the defaults. */
struct xg_estimate_opts {
	size_t size;
	uint32_t hosts;	  /* each with one rank, on one switch */
	const char *rate; /* of their links, as in "25gbit"; with NULL, only bytes count */
	bool training;
	bool warm; /* the first half of the bags only warms the caches */
	bool ipv6;
	uint32_t batch;
	uint32_t switch_cores;
	uint32_t channels;
	uint32_t mtu;
	const uint64_t *cache_lines;	  /* of the switch */
	const uint64_t *host_cache_bytes; /* as in xg_job_opts */
};

/*
 * Predicts what xgather and a switch would gain, with no job. bags has the same number of real bags
 * for each table, with 64-bit ids and offsets. If it is NULL, they are taken to have each table's
 * bag_length, and Meta's reuse. The answer is that of `xgather estimate --json`; free() it.
 */
XG_API int xg_estimate(const struct xg_table_opts *tables, const struct xg_bags *bags, size_t count,
		       const struct xg_estimate_opts *opts, char **json);

/*
 * A table's files, in directories that all ranks share. They don't depend on the number of ranks.
 */
struct xg_files {
	size_t size;
	const char *path;	/* .npy, rows x dim */
	const char *state_path; /* .npy, a float for each row; NULL for no optimiser state */
	float *state;		/* with state_path: one for each row of this rank's shard */
};

/*
 * Collective. Replaces both files or neither, also in a crash, and returns once they are on disk.
 * If any rank fails, all get -EINVAL (its arguments) or -EIO (the files), and the job carries on.
 */
XG_API int xg_table_save(struct xg_job *job, struct xg_table *table, const struct xg_files *files);

/*
 * Collective: overwrites every shard and state, with the guarantees of xg_update(). All get -EINVAL
 * or -EIO, and nothing changes, if a file is missing, truncated or of another shape, or if the two
 * are from different saves. If another job replaces the files meanwhile, every rank reads the old
 * save or every rank the new one. A failure in the middle of the data ends the job. It also reads
 * .npz and .safetensors files, where the path FILE:NAME picks one array of several.
 */
XG_API int xg_table_load(struct xg_job *job, struct xg_table *table, const struct xg_files *files);

/* The shape of the table in a file that xg_table_load() can read, or -EIO. */
XG_API int xg_file_shape(const char *path, uint64_t *rows, uint32_t *dim);

/*
 * The calls below are collective. If any rank's arguments are bad, or don't match the others', all
 * get -EINVAL and the job carries on.
 */

/* One buffer of each kind for every rank, this one included. Lengths must match the peers'. */
XG_API int xg_alltoallv(struct xg_job *job, const struct iovec *send, const struct iovec *receive);

enum xg_type {
	XG_FLOAT32, /* each element as accurate as with XG_PRECISION_AUTO */
	XG_INT32,   /* exact, and wrapping */
	XG_INT64,
	XG_FLOAT64,
	XG_BFLOAT16, /* only the result is rounded */
};

/* The maximum or minimum of floats is a NaN if any of them is. */
enum xg_operator {
	XG_SUM,
	XG_MAX,
	XG_MIN,
};

/* Every rank gets the same sums. out may be the same as in. */
XG_API int xg_allreduce(struct xg_job *job, const void *in, void *out, size_t count,
			enum xg_type type);

XG_API int xg_allreduce_with(struct xg_job *job, const void *in, void *out, size_t count,
			     enum xg_type type, enum xg_operator operation);

/*
 * in has a part of counts[r] elements for each rank r, end to end, and out gets this rank's part of
 * the result. out may be this rank's part of in. All ranks give the same counts.
 */
XG_API int xg_reduce_scatter(struct xg_job *job, const void *in, void *out, const size_t *counts,
			     enum xg_type type, enum xg_operator operation);

/* out gets each rank's bytes, in rank order. in may be this rank's part of it. */
XG_API int xg_allgather(struct xg_job *job, const void *in, size_t bytes, void *out);

/* The same, where rank r has sizes[r] bytes. All ranks give the same sizes. */
XG_API int xg_allgatherv(struct xg_job *job, const void *in, const size_t *sizes, void *out);

XG_API int xg_broadcast(struct xg_job *job, void *data, size_t bytes, int root);

struct xg_stats {
	size_t size;
	uint64_t bags;
	uint64_t rows;	      /* ids in those bags */
	uint64_t remote_rows; /* row segments asked of other ranks, not counting repeats */
	uint64_t vectors_in;  /* vectors that came back for them */
	uint64_t vectors_out; /* vectors that this rank served */
	uint64_t frames_in;
	uint64_t frames_out;
	uint64_t bytes_in; /* UDP payload */
	uint64_t bytes_out;
	uint64_t retries;	  /* sums asked for again after a loss or a proof failure */
	uint64_t proof_failures;  /* sums refused for a missing, doubled or stale row */
	uint64_t refetches;	  /* rows asked for again because a cache line was not ready */
	uint64_t probes;	  /* questions to a peer that had gone quiet */
	uint64_t frames_rejected; /* corrupt, malformed or from another run */
	uint64_t host_cache_hits; /* ids whose rows this rank's own cache had */
};

/* This rank's counts since it joined. Set stats->size first. */
XG_API void xg_get_stats(struct xg_job *job, struct xg_stats *stats);

struct xg_acceleration {
	size_t size;
	bool accelerated;   /* some switch caches or merges for this rank */
	const char *reason; /* one line on why or why not, which is never freed */
	uint32_t peers;	    /* the other ranks */
	uint32_t switched;  /* peers with an xgather switch on the way to them */
	uint32_t cached;    /* peers whose rows a switch may cache for this rank */
	uint32_t merged;    /* peers whose vectors a switch may add to others */
};

/* Asks the switches on the way to each peer, in one round trip. Set result->size first. */
XG_API int xg_get_acceleration(struct xg_job *job, struct xg_acceleration *result);

#ifdef __cplusplus
}
#endif

#endif
