#include "packer/interchange/tar_reader.h"

#include <sys/mman.h>

#include "packer/format/tar_header.h"
#include "tests/support/expect.h"

namespace packfs {
namespace {

// Under the address sanitizer, this also finds a name that is not freed.
TEST(TarReader, RefusesAModeThatIsNoNumber) {
  std::string header = encode_tar_header({std::string(90, 'n'), S_IFREG | 0644});
  header[100] = '9';
  header.replace(148, 7, fmt::format("{:06o}", tar_header_sum(header)) + '\0');
  const Descriptor file(::memfd_create("tar", MFD_CLOEXEC));
  must(write_all(file.get(), header, "a tar"));
  Meter meter({}, 0);
  FileStream bytes(file.get(), 0, meter);
  const auto member = TarReader(bytes).next();
  ASSERT_TRUE(member.failed_with(kDamaged));
  EXPECT_NE(member.error().message.find("for a number"), std::string::npos);
}

}  // namespace
}  // namespace packfs
