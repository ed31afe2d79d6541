#pragma once

// An ACL as tars hold it ("user::rw-,user:ann:r--,..."), and as Linux's xattrs do.

#include <string>
#include <string_view>

#include "base/result.h"
#include "packer/interchange/accounts.h"

namespace packfs {

// With numbers for users and groups.
std::string acl_to_text(std::string_view xattr);

// An entry for someone whom this system does not know is left out, and `unknown` gets the name.
Result<std::string> acl_from_text(std::string_view text, Accounts& accounts, std::string& unknown);

}  // namespace packfs
