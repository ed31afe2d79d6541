#pragma once

// What the remote stores take from the process around them.

#include <initializer_list>
#include <string>
#include <string_view>

#include "base/result.h"

namespace packfs {

// "" if it is not set.
std::string variable(const char* name);

// The first that is not empty.
std::string first_of(std::initializer_list<std::string> choices);

// Of the effective user; "" if the password database has none.
std::string login_name();

// HOME or, as a mount from fstab lacks that, the effective user's home in the password database.
// "" if there is neither.
std::string home_directory();

// A path from a setting, made to outlast a change of directory. "" stays so.
std::string anchored(const std::string& path);

// The same for the name of a keytab or a ticket cache, which is TYPE:REST or a path alone.
std::string anchored_name(std::string_view name);

// Anchors the variables that name a file, for a process that is about to change its directory. It
// must have no other thread.
void anchor_variables();

// A file's text, without a byte-order mark or space at its ends. Fails with EACCES, so that a
// missing one is not taken for a missing object, and names `setting`.
Result<std::string> read_secret(const std::string& path, std::string_view setting);

}  // namespace packfs
