#include "packer/integrity/erasure/erased_names.h"

#include "index/tree/keys.h"

namespace packfs {
namespace {

std::string key_of(const ErasedName& name) { return std::string(keys::kErasure) + encode(name); }

}  // namespace

void record_name(Overlay& commit, const ErasedName& name) { commit.put(key_of(name), "1"); }

void forget_name(Overlay& commit, const ErasedName& name) { commit.erase(key_of(name)); }

Result<std::vector<ErasedName>> recorded_names(const Table& state) {
  std::vector<ErasedName> names;
  TRY(state.scan(keys::kErasure, [&](std::string_view key, auto) -> Result<bool> {
    if (key != keys::kErasure)
      names.push_back(TRY(decode<ErasedName>(key.substr(keys::kErasure.size()))));
    return true;
  }));
  return names;
}

}  // namespace packfs
