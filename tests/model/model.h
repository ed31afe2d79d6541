#pragma once

#include "tests/model/reference.h"
#include "tests/support/test_store.h"

namespace packfs::model {

// Throws `complaint` unless it is empty.
void require_none(const std::string& complaint);

// A store and its reference, kept in step. Whatever finds them to differ throws, and so does
// whatever meets a crashed disk. A copy is closed, as after a kill.
class Model {
 public:
  explicit Model(const Overrides& settings) : store(settings) {}

  WritableVolume& volume() const { return *store.volume; }
  const Reference& tree() const { return tree_; }
  // The named tree at each commit.
  const std::map<CommitNumber, Reference>& commits() const { return commits_; }
  const std::set<Ino>& held() const { return held_; }
  // Whether any commit that was noted had some.
  bool met_leaves() const { return met_leaves_; }

  // Expects the same outcome of both.
  void change(Change change, std::string_view data = {});
  void hold(Ino ino);
  void release(Ino ino);
  // For work that, if it returns, promises that all so far survives a power cut.
  void durably(const Status& outcome);
  // Notes the commits made since the last call.
  void note_commits();

  // For work that commits changes of its own, once all is sealed. It must leave `expected`.
  void commit_changes(const Paths& expected, const std::function<Status()>& work);

  void kill();
  void power_cut(uint64_t seed);
  // Opens the store, and goes on from the tree it shows, which must be one that it may show.
  void recover();

  void compare() const;
  void compare_commit(CommitNumber number) const;
  // The commits that are retained or have a snapshot.
  std::set<CommitNumber> retained() const;

  TestStore store;

 private:
  void advance(Reference next);

  Reference tree_;
  std::set<Ino> held_;
  // The named trees since the last one known to be durable, by the end of the log.
  std::map<uint64_t, Reference> passed_;
  std::optional<Reference> attempted_;  // by a change that has not returned
  bool power_was_cut_ = false;
  bool met_leaves_ = false;
  std::map<CommitNumber, Reference> commits_;
};

}  // namespace packfs::model
