#include "index/leveldb/encrypted_env.h"

#include "base/coding.h"

namespace packfs {
namespace {

// A record ends early only at a sync. A table is synced once, so there each record's place is
// known.
constexpr size_t kRecordBytes = 4096;
constexpr size_t kLengthBytes = 2;
constexpr size_t kStoredRecordBytes = kLengthBytes + kRecordBytes + RecordCipher::kAddedBytes;

// Binds each record to its file and its place there.
struct FileCipher {
  FileCipher(const RecordCipher& all, const std::string& path)
      : cipher(all),
        name(path.ends_with(".dbtmp") ? "CURRENT" : path.substr(path.rfind('/') + 1)) {}

  std::string context(uint64_t index) const { return fmt::format("{} {}", name, index); }

  const RecordCipher& cipher;
  const std::string name;
};

class EncryptingWriter final : public leveldb::WritableFile {
 public:
  EncryptingWriter(leveldb::WritableFile* file, FileCipher cipher)
      : file_(file), cipher_(std::move(cipher)) {}

  leveldb::Status Append(const leveldb::Slice& bytes) override {
    waiting_.append(bytes.data(), bytes.size());
    return send(waiting_.size() - waiting_.size() % kRecordBytes);
  }
  leveldb::Status Flush() override { return file_->Flush(); }
  leveldb::Status Close() override {
    const leveldb::Status sent = send(waiting_.size());
    return sent.ok() ? file_->Close() : sent;
  }
  leveldb::Status Sync() override {
    const leveldb::Status sent = send(waiting_.size());
    return sent.ok() ? file_->Sync() : sent;
  }

 private:
  leveldb::Status send(size_t count) {
    std::string stored;
    for (size_t at = 0; at < count; at += kRecordBytes) {
      const std::string sealed = cipher_.cipher.seal(
          std::string_view(waiting_).substr(at, kRecordBytes), cipher_.context(records_++));
      put_fixed(stored, sealed.size(), kLengthBytes);
      stored += sealed;
    }
    waiting_.erase(0, count);
    return file_->Append(stored);
  }

  const std::unique_ptr<leveldb::WritableFile> file_;
  const FileCipher cipher_;
  std::string waiting_;
  uint64_t records_ = 0;
};

class DecryptingReader final : public leveldb::SequentialFile {
 public:
  DecryptingReader(leveldb::SequentialFile* file, FileCipher cipher)
      : file_(file), cipher_(std::move(cipher)) {}

  leveldb::Status Read(size_t count, leveldb::Slice* result, char* scratch) override {
    while (plain_.size() < count && !ended_ && status_.ok()) read_record();
    *result = leveldb::Slice(scratch, plain_.copy(scratch, count));
    plain_.erase(0, count);
    return status_;
  }
  leveldb::Status Skip(uint64_t /*count*/) override {
    return leveldb::Status::NotSupported("skipping");
  }

 private:
  std::string take(size_t count) {
    std::string room(count, '\0');
    leveldb::Slice bytes;
    if (status_.ok()) status_ = file_->Read(count, &bytes, room.data());
    return bytes.ToString();
  }

  // A record that is cut short or missing is the tail that a crash leaves. The caller rebuilds an
  // index with any other that is bad.
  void read_record() {
    const uint64_t size = Decoder(take(kLengthBytes)).fixed(kLengthBytes);
    const std::string sealed = take(size);
    ended_ = size == 0 || sealed.size() < size;
    if (ended_) return;
    const auto plain = cipher_.cipher.unseal(sealed, cipher_.context(records_++));
    if (!plain) status_ = leveldb::Status::Corruption(cipher_.name, "a record is not authentic");
    plain_ += plain.value_or("");
  }

  const std::unique_ptr<leveldb::SequentialFile> file_;
  const FileCipher cipher_;
  std::string plain_;
  uint64_t records_ = 0;
  bool ended_ = false;
  leveldb::Status status_;
};

class DecryptingTable final : public leveldb::RandomAccessFile {
 public:
  DecryptingTable(leveldb::RandomAccessFile* file, FileCipher cipher)
      : file_(file), cipher_(std::move(cipher)) {}

  leveldb::Status Read(uint64_t offset, size_t count, leveldb::Slice* result,
                       char* scratch) const override {
    const uint64_t first = offset / kRecordBytes;
    const uint64_t until = (offset + count + kRecordBytes - 1) / kRecordBytes;
    std::string room((until - first) * kStoredRecordBytes, '\0');
    leveldb::Slice stored;
    if (auto status = file_->Read(first * kStoredRecordBytes, room.size(), &stored, room.data());
        !status.ok())
      return status;
    std::string plain;
    Decoder in({stored.data(), stored.size()});
    for (uint64_t index = first; index < until; ++index) {
      const auto record =
          cipher_.cipher.unseal(in.bytes(in.fixed(kLengthBytes)), cipher_.context(index));
      if (!record) return leveldb::Status::Corruption(cipher_.name, "a record is not authentic");
      plain += *record;
    }
    *result = leveldb::Slice(
        scratch, plain.copy(scratch, count, std::min<size_t>(offset % kRecordBytes, plain.size())));
    return leveldb::Status::OK();
  }

 private:
  const std::unique_ptr<leveldb::RandomAccessFile> file_;
  const FileCipher cipher_;
};

class EncryptedEnv final : public leveldb::EnvWrapper {
 public:
  EncryptedEnv(std::unique_ptr<leveldb::Env> plain, std::shared_ptr<const RecordCipher> cipher)
      : EnvWrapper(plain.get()), plain_(std::move(plain)), cipher_(std::move(cipher)) {}

  leveldb::Status NewSequentialFile(const std::string& path,
                                    leveldb::SequentialFile** out) override {
    return wrap<DecryptingReader>(plain_->NewSequentialFile(path, out), path, out);
  }
  leveldb::Status NewRandomAccessFile(const std::string& path,
                                      leveldb::RandomAccessFile** out) override {
    return wrap<DecryptingTable>(plain_->NewRandomAccessFile(path, out), path, out);
  }
  leveldb::Status NewWritableFile(const std::string& path, leveldb::WritableFile** out) override {
    return wrap<EncryptingWriter>(plain_->NewWritableFile(path, out), path, out);
  }

 private:
  template <class Wrapper, class Interface>
  leveldb::Status wrap(leveldb::Status opened, const std::string& path, Interface** file) const {
    if (opened.ok()) *file = new Wrapper(*file, {*cipher_, path});
    return opened;
  }

  const std::unique_ptr<leveldb::Env> plain_;
  const std::shared_ptr<const RecordCipher> cipher_;
};

}  // namespace

std::unique_ptr<leveldb::Env> make_encrypted_env(std::unique_ptr<leveldb::Env> plain,
                                                 std::shared_ptr<const RecordCipher> cipher) {
  return std::make_unique<EncryptedEnv>(std::move(plain), std::move(cipher));
}

}  // namespace packfs
