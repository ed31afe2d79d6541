#pragma once

// What the remote stores take from the process around them.

#include <initializer_list>
#include <string>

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

}  // namespace packfs
