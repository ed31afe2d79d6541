#pragma once

// Where an export goes. Nothing is overwritten, no symbolic link is followed, and what is
// unfinished says so: a new file or folder is called NAME.partial-XXXXXXXX until it is published,
// and an empty folder that exists already holds a marker file meanwhile.

#include <memory>
#include <vector>

#include "base/descriptor.h"
#include "base/result.h"

namespace packfs {

// Appends to a file through a buffer.
class Output {
 public:
  Output(Descriptor file, std::string name) : file_(std::move(file)), name_(std::move(name)) {}

  Status write(std::string_view bytes);
  Status flush();
  uint64_t size() const { return size_; }
  // Of what has been flushed.
  Result<std::string> read_back(uint64_t offset, size_t count) const;

 private:
  Descriptor file_;
  std::string name_;
  std::string buffer_;
  uint64_t size_ = 0;
};

class Destination {
 public:
  enum class Kind : uint8_t { kFile, kFolder };

  // "-" is standard output, which only a file can be.
  static Result<std::unique_ptr<Destination>> create(const std::string& path, Kind kind);
  Destination(const Destination&) = delete;
  // Takes away what was not published.
  ~Destination();

  const std::string& path() const { return path_; }
  // Of the file or the folder.
  int descriptor() const { return descriptor_.get(); }
  // A new file in the folder or below it, open for reading too. Missing folders are made.
  Result<Output> add_file(const std::string& name);
  // Makes it durable, and then gives it its name.
  Status publish();

 private:
  explicit Destination(std::string path) : path_(std::move(path)) {}

  Status stage(Kind kind);
  Status adopt_folder();

  std::string path_;
  Descriptor descriptor_;
  std::string staged_;  // its path until it is published
  bool marked_ = false;
  std::vector<std::string> added_;
};

}  // namespace packfs
