/* libpackfs: reading and writing a packfs store without a mount. See docs/library.md.
 *
 * A function that returns an int gives 0, or a negative errno value; packfs_error() then has a
 * sentence for people. Damage is -EIO. Paths are bytes from the root of the store's tree.
 *
 * Threads may share a store, but only one at a time may use a scan. After fork(), a child must
 * neither use nor close what it has inherited; it opens the store again, at the same position.
 *
 * Later versions keep this interface. A struct of options only grows at its end, so set its `size`
 * to its sizeof, and the rest to zero. Options may be NULL.
 */
#ifndef PACKFS_H
#define PACKFS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct packfs_store packfs_store;
typedef struct packfs_scan packfs_scan;

const char* packfs_version(void);
/* Of this thread's last failure, until its next. */
const char* packfs_error(void);

/* Opening */

#define PACKFS_WRITE 1u /* allows changes, and makes the store if there is none */

typedef struct packfs_open_options {
  size_t size;
  uint64_t flags;
  const char* as_of;      /* a commit, a snapshot, a time or a position; only for reading */
  const char* identity;   /* an age identity, or a file with one */
  const char* passphrase; /* the passphrase itself */
} packfs_open_options;

/* `target` is a store's directory, its URL or its mountpoint. The store shows one state of the
 * tree, which only its own changes move on. */
int packfs_open(const char* target, const packfs_open_options* options, packfs_store** store);
/* Its scans may go on. */
void packfs_close(packfs_store* store);

#define PACKFS_POSITION_SIZE 128
/* Names the state that the store shows, for `as_of` and `since`. */
int packfs_position(packfs_store* store, char position[PACKFS_POSITION_SIZE]);

/* Reading. Symbolic links are followed as long as they stay within the store. */

typedef struct packfs_time {
  int64_t seconds; /* since 1970 */
  int64_t nanos;
} packfs_time;

typedef struct packfs_status {
  uint64_t ino;
  uint64_t size; /* of a directory: its entries */
  uint32_t mode;
  uint32_t links;
  uint32_t uid;
  uint32_t gid;
  packfs_time atime, mtime, ctime;
} packfs_status;

#define PACKFS_NO_FOLLOW 1u
int packfs_stat(packfs_store* store, const char* path, uint64_t flags, packfs_status* status);

/* Visits a directory's entries, oldest first, until `visit` returns other than 0. */
int packfs_list(packfs_store* store, const char* path,
                int (*visit)(void* context, const char* name, const packfs_status* status),
                void* context);

/* Up to `most` bytes of a file from `offset`, in memory that the caller gives to packfs_free. */
int packfs_read(packfs_store* store, const char* path, uint64_t offset, uint64_t most, void** data,
                size_t* size);
void packfs_free(void* data);

/* Scanning */

typedef struct packfs_file {
  const char* path;
  const void* data;
  uint64_t size;
  packfs_time mtime;
} packfs_file;

#define PACKFS_SHUFFLE 1u

typedef struct packfs_scan_options {
  size_t size;
  uint64_t flags;
  const char* const* include; /* patterns, up to a NULL; a file must match one */
  const char* const* exclude;
  uint64_t seed;
  uint64_t shard; /* from 0 */
  uint64_t shards;
  uint64_t window_bytes; /* within which a shuffle mixes files; 0 means 64 MiB */
} packfs_scan_options;

/* Begins a pass over the regular files at and below `path`. */
int packfs_scan_open(packfs_store* store, const char* path, const packfs_scan_options* options,
                     packfs_scan** scan);
/* Gives the next files, which last until the next call, and none at the end. Their paths lie end to
 * end in memory, each with its NUL, and so does their data. */
int packfs_scan_next(packfs_scan* scan, const packfs_file** files, size_t* count);
void packfs_scan_close(packfs_scan* scan);

/* Writing. Each call is durable when it returns, and shows in a mount of the store at once. */

#define PACKFS_NO_REPLACE 1u
/* Writes files with mode 0644, and makes the directories that they need. A path that ends in a
 * slash is a directory, and a time of zero is now. A failure may leave some of them written, but
 * none in part. A call costs several syncs, so give it many files. */
int packfs_put(packfs_store* store, const packfs_file* files, size_t count, uint64_t flags);
/* Deletes files and whole trees, all or none. */
int packfs_remove(packfs_store* store, const char* const* paths, size_t count);

/* The feed */

typedef struct packfs_change {
  uint64_t commit;
  packfs_time time;
  const char* kind; /* "created", "modified", "renamed" or "deleted" */
  const char* type; /* "file", "directory", "symlink" or "other" */
  const char* path;
  const char* old_path; /* of a rename, and otherwise empty */
} packfs_change;

typedef struct packfs_feed_options {
  size_t size;
  const char* since; /* as `as_of`; NULL is the making of the store */
  const char* const* include;
  const char* const* exclude;
} packfs_feed_options;

/* Visits what has happened at and below `path`, up to the state that the store shows, until `visit`
 * returns other than 0. Gives -ERANGE if the feed no longer reaches back. */
int packfs_changes(packfs_store* store, const char* path, const packfs_feed_options* options,
                   int (*visit)(void* context, const packfs_change* change), void* context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
