#include "packer/objects/object_store.h"

#include <algorithm>

#include "base/text.h"

namespace packfs {

Status upload_all(const Readable& source, Upload& upload) {
  constexpr uint64_t kPieceBytes = 4 * kMiB;
  const uint64_t size = TRY(source.size());
  for (uint64_t offset = 0; offset < size; offset += kPieceBytes) {
    TRY(upload.append(TRY(source.read_exactly(offset, std::min(kPieceBytes, size - offset)))));
  }
  return upload.finish();
}

Status put_object(ObjectStore& store, const std::string& name, std::string_view bytes) {
  const auto upload = TRY(store.create(name));
  TRY(upload->append(bytes));
  return upload->finish();
}

Status ObjectStore::copy_in(const Readable& source, const std::string& name) {
  for (int tries_left = 2;; --tries_left) {
    Status copied = upload_all(source, *TRY(create(name)));
    if (!copied.failed_with(kUploadAgain)) return copied;
    if (tries_left == 0) return fail(EIO, "{}", copied.error().message);
  }
}

}  // namespace packfs
