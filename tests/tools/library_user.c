/* A program that uses all of packfs.h on a new store. It is what later versions must keep running.
 */

#include <errno.h>
#include <packfs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect(condition, #condition)

static void expect(int holds, const char* condition) {
  if (holds) return;
  fprintf(stderr, "not %s; the last error: %s\n", condition, packfs_error());
  exit(1);
}

static int add_size(void* total, const char* name, const packfs_status* status) {
  *(uint64_t*)total += strlen(name) * 100 + status->size;
  return 0;
}

static int note_change(void* text, const packfs_change* change) {
  strcat(strcat(strcat(strcat(text, change->kind), " "), change->path), ";");
  return 0;
}

int main(int count, char** words) {
  const packfs_file files[] = {{"d/a.txt", "first", 5, {1000, 7}}, {"d/b.bin", NULL, 0, {0, 0}}};
  const char* const texts[] = {"*.txt", NULL};
  const char* const doomed = "d/b.bin";
  packfs_open_options opening = {.size = sizeof opening, .flags = PACKFS_WRITE};
  packfs_scan_options scanning = {.size = sizeof scanning, .include = texts};
  packfs_feed_options feeding = {.size = sizeof feeding};
  struct {
    packfs_open_options known;
    uint64_t later;
  } newer = {{.size = sizeof newer}, 1};
  packfs_store *store, *past;
  packfs_scan* scan;
  packfs_status status;
  const packfs_file* scanned;
  char position[PACKFS_POSITION_SIZE], changes[100] = "";
  uint64_t total = 0;
  void* data;
  size_t size;

  EXPECT(count == 2 && strlen(packfs_version()) > 0);
  EXPECT(sizeof(packfs_file) == 2 * sizeof(void*) + 24 && sizeof(packfs_status) == 80);
  EXPECT(packfs_open(words[1], NULL, &store) == -ENOENT && strstr(packfs_error(), words[1]));
  EXPECT(packfs_open(NULL, NULL, &store) == -EINVAL);
  EXPECT(packfs_open(words[1], &opening, &store) == 0);
  EXPECT(packfs_put(store, files, 2, 0) == 0);
  EXPECT(packfs_put(store, files, 1, PACKFS_NO_REPLACE) == -EEXIST);
  EXPECT(packfs_put(store, files, 1, 2) == -EINVAL);
  EXPECT(packfs_position(store, position) == 0);

  EXPECT(packfs_stat(store, "d/a.txt", 0, &status) == 0);
  EXPECT(status.size == 5 && status.mtime.seconds == 1000 && status.mtime.nanos == 7);
  EXPECT(packfs_list(store, "d", add_size, &total) == 0 && total == 1005);
  EXPECT(packfs_read(store, "d/a.txt", 1, UINT64_MAX, &data, &size) == 0);
  EXPECT(size == 4 && memcmp(data, "irst", 4) == 0);
  packfs_free(data);

  EXPECT(packfs_remove(store, &doomed, 1) == 0);
  EXPECT(packfs_stat(store, doomed, PACKFS_NO_FOLLOW, &status) == -ENOENT);
  feeding.since = position;
  EXPECT(packfs_changes(store, "", &feeding, note_change, changes) == 0);
  EXPECT(strcmp(changes, "deleted d/b.bin;") == 0);

  EXPECT(packfs_open(words[1], &newer.known, &past) == -EINVAL);
  newer.later = 0;
  newer.known.as_of = position;
  EXPECT(packfs_open(words[1], &newer.known, &past) == 0);
  EXPECT(packfs_stat(past, doomed, 0, &status) == 0);
  EXPECT(packfs_put(past, files, 1, 0) == -EROFS);
  packfs_close(past);

  EXPECT(packfs_scan_open(store, "", &scanning, &scan) == 0);
  packfs_close(store);
  EXPECT(packfs_scan_next(scan, &scanned, &size) == 0 && size == 1);
  EXPECT(strcmp(scanned->path, "d/a.txt") == 0 && memcmp(scanned->data, "first", 5) == 0);
  EXPECT(packfs_scan_next(scan, &scanned, &size) == 0 && size == 0);
  packfs_scan_close(scan);
  puts("passed");
  return 0;
}
