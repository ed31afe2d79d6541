#include "base/text.h"
#include "packer/objects/remote/aws_profile.h"
#include "packer/objects/remote/connect.h"
#include "tests/support/expect.h"

namespace packfs {
namespace {

TEST(Url, HasOneSpelling) {
  for (const auto& [typed, canonical] : std::map<std::string, std::string>{
           {"S3://bucket/", "s3://bucket"},
           {"s3://bucket/a b/c@d%20//", "s3://bucket/a b/c@d%20"},
           {"webhdfs://NN/data/", "webhdfs://nn:9870/data"},
           {"swebhdfs://Ann@a,[::1]:080/user/a@b", "swebhdfs://Ann@a:9871,[::1]:80/user/a@b"}}) {
    EXPECT_TRUE(is_url(typed));
    EXPECT_EQ(must(canonical_url(typed)), canonical);
  }
  for (const char* path : {"store", "/a/s3://b", "./s3://b", "s3:/b"}) EXPECT_FALSE(is_url(path));
}

TEST(Url, ABadOneIsRefusedAndNotRepeated) {
  for (const char* url :
       {"s3://key:SECRET@bucket/p", "s3://key:SECRET/x@bucket/p", "s3://SECRET@bucket", "s3://",
        "webhdfs://u:SECRET@h/p", "webhdfs://u:SECRET/x@h/p", "webhdfs://h/p?delegation=SECRET",
        "ftp://u:SECRET@h/p", "s3://host:9000/b", "s3://b/../c", "s3://b//c", "s3://b/a\nb",
        "s3://../c", "webhdfs://h:70000/p", "webhdfs://h", "webhdfs:///p", "webhdfs://h/a%20b",
        "webhdfs://h/a+b"}) {
    const auto refused = canonical_url(url);
    ASSERT_EQ(error_code(refused), EINVAL) << url;
    EXPECT_EQ(refused.error().message.find("SECRET"), std::string::npos);
  }
}

// Only worked out: nothing is sent there.
TEST(S3Endpoint, IsAwsUnlessAnotherIsNamed) {
  const auto in_a_child = [] {
    clearenv();
    setenv("HOME", "/nonexistent", 1);
    const auto show = [](const char* bucket) {
      fmt::print(stderr, "{} ", must(find_s3_endpoint(AwsProfile(), bucket)).bucket_url);
    };
    show("b");
    setenv("AWS_DEFAULT_REGION", "cn-north-1", 1);
    show("b.c");
    setenv("AWS_ENDPOINT_URL", "http://localhost:9000/", 1);
    show("b");
    std::_Exit(0);
  };
  EXPECT_EXIT(in_a_child(), testing::ExitedWithCode(0),
              "^https://b.s3.us-east-1.amazonaws.com https://s3.cn-north-1.amazonaws.com.cn/b.c "
              "http://localhost:9000/b $");
}

}  // namespace
}  // namespace packfs
