#include "packer/replication/writer_lease.h"

#include <unistd.h>

#include <algorithm>

#include "base/compression.h"
#include "base/logging.h"
#include "base/random.h"
#include "packer/engine/storage/container_check.h"
#include "packer/engine/storage/object_listing.h"
#include "packer/engine/storage/safeguards.h"
#include "packer/format/container_format.h"
#include "packer/objects/remote/connect.h"
#include "packer/objects/remote/environment.h"
#include "packer/replication/mirror.h"

namespace packfs {
namespace {

constexpr uint64_t kLeaseVersion = 1;

Failure unsent_changes(const StoreDirectory& directory, const Error& fenced) {
  return fail(kFenced,
              "{}, and {} may hold changes that were never sent; get them with 'packfs export {} "
              "DEST', then remove that directory",
              fenced.message, directory.path(), directory.path());
}

// Makes the state directory anew from the remote store, or from nothing if that has no store yet.
Status fetch_state(const StoreDirectory& directory, const RemoteStore& remote,
                   const std::shared_ptr<RemoteObjects>& objects, const LeaseOptions& options) {
  const bool fresh = TRY(Timeline::list(*objects)).empty();
  if (fresh && !TRY(objects->list(container_format::kFolder)).empty()) {
    return fail(kDamaged,
                "{} has containers and no timeline; if a copy to it stopped, run that again",
                remote.url());
  }
  if (fresh && !options.create) {
    TRY(remote.read_settings());  // its failure tells an unfinished copy from no store
    return fail(ENOENT, "{} is not a packfs store", remote.url());
  }
  if (fresh) {
    const auto begun = parse_settings_file(remote.read_settings().value_or(""));
    if (begun && begun->key_id != 0 && options.new_key == nullptr) {
      return fail(EINVAL,
                  "{} is an encrypted store whose 'packfs init' or 'packfs copy' stopped; delete "
                  "it and run that again",
                  remote.url());
    }
    TRY(directory.clear_state());
    return directory.initialize(options.now, options.new_key);
  }
  const SettingsFile file =
      TRY(parse_settings_file(TRY(remote.read_settings()), StorePlace::kRemote));
  Safeguards safeguards(directory, file);
  ObjectStore& store = *safeguards.around(objects);
  ObjectStore& local = *safeguards.local();
  TRY(safeguards.unlock(*options.keys, remote.url()));
  TRY(despite_merging(store, [&]() -> Status {
    const Timeline timeline =
        TRY(Timeline::open(store, file.store_id, std::make_shared<RunCache>(0)));
    TRY(directory.clear_state());
    TRY(mirror_timeline(timeline, local, /*in_use=*/false));
    for (const Container& object : TRY(all_records<Container>(timeline, keys::kLeafObjects))) {
      const std::string name = container_format::object_name(object);
      const auto sent = store.open_uncached(name);
      // One that is missing costs only its own files.
      if (sent.failed_with(ENOENT)) continue;
      // The check lets parity mend what is copied. Worse damage is for its readers to report.
      if (sent && file.settings.parity() > 0) {
        const Status checked = check_container(*sent, object, /*data=*/true);
        if (!checked.failed_with(kDamaged)) TRY(checked);
      }
      TRY(local.copy_in(*TRY(sent), name));
    }
    return {};
  }));
  if (safeguards.is_encrypted())
    TRY(write_key_files(*safeguards.places().front().parity,
                        TRY(read_key_files(*safeguards.places().back().parity))));
  // Once more: a writer that is being taken over may have upgraded the store meanwhile.
  const std::string text = TRY(remote.read_settings());
  TRY(parse_settings_file(text));
  return directory.write_settings(text);
}

Status settle_in(const StoreDirectory& directory, const RemoteStore& remote,
                 const LeaseOptions& options, bool takes_over, WriterLease& own) {
  const auto objects = std::make_shared<RemoteObjects>(
      remote, own.record, directory.disk(), directory.cache_path(), Settings().disk_cache_bytes);
  TRY(fetch_state(directory, remote, objects, options));
  const SettingsFile file = TRY(directory.read_settings());
  Safeguards safeguards(directory, file);
  ObjectStore& store = *safeguards.around(objects);
  TRY(safeguards.unlock(*options.keys, remote.url()));
  const Timeline timeline =
      TRY(Timeline::open(*safeguards.local(), file.store_id, std::make_shared<RunCache>(kMiB)));
  const Head head = TRY(load_head(timeline));
  own.sent_commit = head.commit.number;
  // A copy that was interrupted leaves containers with ids that no commit has taken.
  for (const auto& [name, bytes] : TRY(list_objects(store))) {
    if (counter_after(name.id) > head.next_container)
      own.record.first_id = std::max(own.record.first_id, counter_after(name.id));
  }
  if (takes_over) objects->set_epoch(own.record.number);
  if (takes_over || head.commit.number == 0) {
    TRY(send_key_files(safeguards));
    TRY(remote.write_settings(own.record, TRY(directory.settings_text()),
                              /*even_if_same=*/true));
    TRY(mirror_timeline(timeline, store, /*in_use=*/false));
  }
  if (takes_over) {
    own.record =
        TRY(remote.begin_epoch(own.record, std::max(head.next_container, head.next_content)));
  }
  return {};
}

// Before any claim, so that a wrong key changes nothing.
Status try_key(const StoreDirectory& directory, const RemoteStore& remote, const WriterRecord& last,
               Keyring& keys) {
  const auto text = remote.read_settings();
  if (text.failed_with(ENOENT)) return {};
  Safeguards safeguards(directory, TRY(parse_settings_file(TRY(text), StorePlace::kRemote)));
  safeguards.around(
      std::make_shared<RemoteObjects>(remote, last, directory.disk(), directory.cache_path(), 0));
  return safeguards.unlock(keys, remote.url());
}

}  // namespace

Status send_key_files(const Safeguards& safeguards) {
  if (!safeguards.is_encrypted()) return {};
  const KeyFiles files = TRY(read_key_files(*safeguards.places().front().parity));
  // A state directory that has lost them must not lock everybody out.
  return files.empty() ? Status() : write_key_files(*safeguards.places().back().parity, files);
}

Result<std::optional<WriterLease>> WriterLease::read(const StoreDirectory& directory) {
  const auto frame = directory.disk().read_file(directory.lease_path());
  if (frame.failed_with(ENOENT) || frame.failed_with(ENOTDIR)) return std::optional<WriterLease>();
  if (frame.failed_with(EACCES)) TRY(directory.check_entry());
  const std::string plain = decompress(TRY(frame), kMiB).value_or("");
  Decoder in(plain);
  const bool newer = in.varint() > kLeaseVersion;
  if (auto lease = decode<WriterLease>(in.rest()); lease && !newer) {
    return std::optional(std::move(*lease));
  }
  return fail(EIO, "{} is {}", directory.lease_path(),
              newer ? "of a newer version; upgrade packfs"
                    : "damaged; take over from a new state directory");
}

Status WriterLease::write(const StoreDirectory& directory) const {
  return directory.disk().replace_file(directory.lease_path(),
                                       TRY(compress(encode(kLeaseVersion) + encode(*this), 1)));
}

Result<std::string> default_state_directory(const std::string& url) {
  if (std::string chosen = variable("PACKFS_STATE"); !chosen.empty()) return chosen;
  std::string home = variable("XDG_STATE_HOME");
  if (!home.starts_with('/')) {
    home = home_directory();
    if (home.empty()) return fail(EINVAL, "{} needs a state directory; set PACKFS_STATE", url);
    home += "/.local/state";
  }
  std::string name = url.substr(url.find("://") + 3, 64);
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');

  return fmt::format("{}/packfs/{}-{:08x}", home, name, checksum(TRY(place_of(url))) >> 32);
}

Status prepare_state_directory(const StoreDirectory& directory, const std::string& url) {
  TRY(directory.disk().make_directories(directory.path()));
  if (const auto lease = TRY(WriterLease::read(directory))) {
    if (lease->url == url) return {};
    return fail(EINVAL, "{} is the state directory of {}", directory.path(), lease->url);
  }
  for (const DirectoryEntry& entry : TRY(directory.disk().list(directory.path()))) {
    const std::string path = directory.path() + "/" + entry.name;
    if (entry.name == "lost+found" || Notes::is_note(entry.name) || path == directory.lock_path() ||
        path == directory.cache_path() || path.starts_with(directory.lease_path())) {
      continue;
    }
    return fail(ENOTEMPTY, "{} is not a state directory and is not empty (it holds '{}')",
                directory.path(), printable(entry.name));
  }
  return directory.disk().make_directory(directory.path());
}

Result<WriterLease> acquire_lease(const StoreDirectory& directory, const RemoteStore& remote,
                                  const LeaseOptions& options) {
  const std::optional<WriterLease> known = TRY(WriterLease::read(directory));
  WriterLease own =
      known.value_or(WriterLease{.url = remote.url(), .record = {.token = random_number()}});
  own.place = place_of(remote.url()).value_or(remote.url());
  own.released = false;
  if (own.held) {
    const Status confirmed = options.resumes ? Status() : remote.confirm(own.record);
    if (confirmed.failed_with(kFenced)) return unsent_changes(directory, confirmed.error());
    if (!confirmed)
      log_warning(confirmed.error().message + "; changes will wait here until it answers");
    return own;
  }

  const WriterRecord last = TRY(remote.last_writer());
  if (last.number == 0 && !options.create)
    return fail(ENOENT, "{} is not a packfs store", remote.url());
  const bool ours = last.token == own.record.token;
  const bool released = last.kind == WriterRecord::Kind::kRelease;
  if (!released && !ours && !options.take_over) {
    return fail(
        EBUSY,
        "{} is in use by {}; a store has one writer at a time. If that one is gone for good, "
        "mount with -o take-over",
        remote.url(), printable(last.holder));
  }
  const bool current =
      ours && last.number == own.record.number + (released ? 1 : 0) && directory.is_store();
  if (last.number > 0) TRY(try_key(directory, remote, last, *options.keys));
  // A claim that we make and then forget must still be known as ours.
  TRY(own.write(directory));
  own.record =
      TRY(remote.claim(last, WriterRecord::Kind::kClaim, own.record.token, options.purpose));
  if (!current) {
    const Status settled = settle_in(directory, remote, options, !released, own);
    if (!settled && released) log_failure(remote.release(own.record));
    TRY(settled);
  }
  own.held = true;
  TRY(own.write(directory));
  return own;
}

}  // namespace packfs
