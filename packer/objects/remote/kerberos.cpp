#include "packer/objects/remote/kerberos.h"

#include <gssapi/gssapi_krb5.h>
#include <krb5.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/clock.h"
#include "base/logging.h"
#include "base/text.h"
#include "packer/objects/remote/environment.h"

namespace packfs {
namespace {

std::string_view advice_for(krb5_error_code code) {
  switch (code) {
    case KRB5_FCC_NOFILE:
    case KRB5_CC_NOTFOUND:
      return "; there is no ticket, so run kinit or name a keytab in KRB5_CLIENT_KTNAME";
    case KRB5KRB_AP_ERR_TKT_EXPIRED:
      return "; run kinit again, or name a keytab in KRB5_CLIENT_KTNAME";
    case KRB5KDC_ERR_PREAUTH_FAILED:
    case KRB5KRB_AP_ERR_BAD_INTEGRITY:
      return "; the key in the keytab is wrong or out of date";
    case KRB5KDC_ERR_S_PRINCIPAL_UNKNOWN:
      return "; the URL must name the NameNode as its principal does";
    default:
      return "";
  }
}

// One use of the library on one thread. It owns every handle that it takes.
class Tickets {
 public:
  Tickets() = default;
  Tickets(const Tickets&) = delete;
  ~Tickets() {
    if (context_ == nullptr) return;
    if (private_cache_ != nullptr) krb5_cc_destroy(context_, private_cache_);
    if (user_cache_ != nullptr) krb5_cc_close(context_, user_cache_);
    if (keytab_ != nullptr) krb5_kt_close(context_, keytab_);
    for (krb5_creds* each : {&wanted_, &old_, &fresh_}) krb5_free_cred_contents(context_, each);
    krb5_free_context(context_);
  }

  Status start() { return check(krb5_init_context(&context_)); }

  // Whether there is one to use. One that is named must exist, but the default one need not.
  Result<bool> open_keytab(const std::string& name) {
    TRY(check(name.empty() ? krb5_kt_client_default(context_, &keytab_)
                           : krb5_kt_resolve(context_, name.c_str(), &keytab_)));
    const Status read = take_first_principal();
    if (read || name.empty()) return read.has_value();
    return fail(EACCES, "cannot read the keytab {}: {}", printable(name), read.error().message);
  }

  // The tickets stay in this process. Without `principal` it takes the keytab's first.
  Status log_in_with_keytab(const std::string& principal) {
    if (!principal.empty()) {
      krb5_free_principal(context_, std::exchange(wanted_.client, nullptr));
      TRY(check(krb5_parse_name(context_, principal.c_str(), &wanted_.client)));
    }
    TRY(check(krb5_get_init_creds_keytab(context_, &fresh_, wanted_.client, keytab_, 0, nullptr,
                                         nullptr)));
    return keep_fresh_ticket();
  }

  Status open_cache(const std::string& name) {
    TRY(check(name.empty() ? krb5_cc_default(context_, &user_cache_)
                           : krb5_cc_resolve(context_, name.c_str(), &user_cache_)));
    return check(krb5_cc_get_principal(context_, user_cache_, &wanted_.client));
  }

  // Gives the name of the cache that now has the ticket.
  Result<std::string> fetch_for(const std::string& host) {
    krb5_ccache cache = private_cache_ != nullptr ? private_cache_ : user_cache_;
    TRY(check(
        krb5_sname_to_principal(context_, host.c_str(), "HTTP", KRB5_NT_SRV_HST, &wanted_.server)));
    krb5_creds* ticket = nullptr;
    TRY(check(krb5_get_credentials(context_, 0, cache, &wanted_, &ticket)));
    krb5_free_creds(context_, ticket);
    return fmt::format("{}:{}", krb5_cc_get_type(context_, cache),
                       krb5_cc_get_name(context_, cache));
  }

  // As `kinit -R` does, once half of the ticket's life is over. Gives the seconds that were left.
  Result<int64_t> renew_if_due() {
    const std::string realm(wanted_.client->realm.data, wanted_.client->realm.length);
    TRY(check(krb5_build_principal(context_, &wanted_.server, static_cast<unsigned>(realm.size()),
                                   realm.c_str(), KRB5_TGS_NAME, realm.c_str(), nullptr)));
    TRY(check(krb5_cc_retrieve_cred(context_, user_cache_, 0, &wanted_, &old_)));
    // The library's times are unsigned, whatever their type says.
    const auto seconds = [](krb5_timestamp time) -> int64_t { return static_cast<uint32_t>(time); };
    const int64_t end = seconds(old_.times.endtime);
    const int64_t life =
        end - seconds(old_.times.starttime != 0 ? old_.times.starttime : old_.times.authtime);
    const int64_t left = end - system_time().seconds;
    if (left < 0 || left > life / 2 || seconds(old_.times.renew_till) <= end) return left;
    TRY(check(krb5_get_renewed_creds(context_, &fresh_, wanted_.client, user_cache_, nullptr)));
    TRY(keep_fresh_ticket());
    TRY(check(krb5_cc_move(context_, private_cache_, user_cache_)));
    private_cache_ = nullptr;
    return left;
  }

 private:
  Status check(krb5_error_code code) const {
    if (code == 0) return {};
    const char* words = krb5_get_error_message(context_, code);
    const std::string cause = printable(words);
    krb5_free_error_message(context_, words);
    return fail(code == KRB5_KDC_UNREACH ? kTransient : EACCES, "{}{}", cause, advice_for(code));
  }

  Status take_first_principal() {
    krb5_kt_cursor cursor = nullptr;
    TRY(check(krb5_kt_start_seq_get(context_, keytab_, &cursor)));
    krb5_keytab_entry entry{};
    const krb5_error_code code = krb5_kt_next_entry(context_, keytab_, &entry, &cursor);
    krb5_kt_end_seq_get(context_, keytab_, &cursor);
    TRY(check(code));
    std::swap(wanted_.client, entry.principal);
    return check(krb5_free_keytab_entry_contents(context_, &entry));
  }

  Status keep_fresh_ticket() {
    TRY(check(krb5_cc_new_unique(context_, "MEMORY", nullptr, &private_cache_)));
    TRY(check(krb5_cc_initialize(context_, private_cache_, wanted_.client)));
    return check(krb5_cc_store_cred(context_, private_cache_, &fresh_));
  }

  krb5_context context_ = nullptr;
  krb5_keytab keytab_ = nullptr;
  krb5_ccache user_cache_ = nullptr, private_cache_ = nullptr;
  krb5_creds wanted_{}, old_{}, fresh_{};
};

// A ticket cannot be renewed once it has expired, so this cannot wait until it is needed.
void keep_renewing(const std::stop_token& stop, const std::string& cache) {
  int64_t left = 0;
  do {
    Tickets tickets;
    // A cache that has gone is reported by the login that needs it.
    if (!tickets.start() || !tickets.open_cache(cache)) {
      left = -1;
    } else if (const Result<int64_t> renewed = tickets.renew_if_due()) {
      left = *renewed;
    } else {
      log_warning("cannot renew the Kerberos ticket: " + renewed.error().message);
      left = -1;
    }
  } while (sleep_unless_stopped(
      stop, std::chrono::seconds(left < 0 ? 60 : std::clamp<int64_t>(left / 4, 1, 60))));
}

}  // namespace

Kerberos::Kerberos()
    : keytab_(anchored_name(variable("KRB5_CLIENT_KTNAME"))),
      principal_(trim(variable("PACKFS_HDFS_PRINCIPAL"))),
      cache_(anchored_name(variable("KRB5CCNAME"))) {}

Result<HttpReply> Kerberos::with_ticket(const std::string& host,
                                        const std::function<Result<HttpReply>()>& send) {
  Tickets tickets;
  TRY(tickets.start());
  const bool has_keytab = TRY(tickets.open_keytab(keytab_));
  if (!has_keytab && !principal_.empty())
    return fail(EACCES, "PACKFS_HDFS_PRINCIPAL is set, but KRB5_CLIENT_KTNAME names no keytab");
  TRY(has_keytab ? tickets.log_in_with_keytab(principal_) : tickets.open_cache(cache_));
  const std::string cache = TRY(tickets.fetch_for(host));
  if (!has_keytab)
    std::call_once(renewing_, [&] { renewer_ = std::jthread(keep_renewing, cache_); });

  // libcurl takes the default cache, which this changes for the calling thread alone.
  OM_uint32 detail = 0;
  if (gss_krb5_ccache_name(&detail, cache.c_str(), nullptr) != GSS_S_COMPLETE)
    return fail(EACCES, "cannot use the ticket cache {}", printable(cache));
  Result<HttpReply> reply = send();
  gss_krb5_ccache_name(&detail, nullptr, nullptr);
  return reply;
}

}  // namespace packfs
