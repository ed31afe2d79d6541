#pragma once

// Each target feeds one parser. It may fail, but must not crash, hang or break a `require`.

#include <fuzzer/FuzzedDataProvider.h>

#include <stdexcept>

namespace packfs::fuzz {

using Input = FuzzedDataProvider;

void acl(Input& input);
void age_header(Input& input);
void archive(Input& input);
void container(Input& input);
void har(Input& input);
void leaf(Input& input);
void leaf_rows(Input& input);
void lists(Input& input);
void log(Input& input);
void names(Input& input);
void options(Input& input);
void pattern(Input& input);
void position(Input& input);
void records(Input& input);
void remote(Input& input);
void settings(Input& input);
void table(Input& input);
void tar(Input& input);
void text(Input& input);
void timeline(Input& input);
void transaction(Input& input);

inline void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

}  // namespace packfs::fuzz
