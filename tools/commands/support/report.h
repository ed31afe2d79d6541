#pragma once

#include "base/calendar.h"
#include "packer/upkeep/repacker.h"
#include "tools/commands/support/command.h"

namespace packfs {

inline Result<int> report(Session& session, const Json& json, std::string_view text,
                          int status = 0) {
  return report(session.console, session.arguments, json, text, status);
}

std::vector<Json> damage_as_json(const std::vector<Damage>& damage);
std::string damage_as_text(std::string_view label, const std::vector<Damage>& damage);

}  // namespace packfs
