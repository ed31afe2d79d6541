#include "packer/engine/guarded_store.h"

namespace packfs {

Result<GuardedStore> GuardedStore::open(std::unique_ptr<Backend> backend,
                                        const Overrides& overrides) {
  auto file = parse_settings_file(TRY(backend->settings_text()), backend->place());
  if (!file) {
    return fail(file.error().code, "{}: {}",
                backend->has_log() ? backend->directory().settings_path()
                                   : "the settings of " + backend->url(),
                file.error().message);
  }
  file->settings = TRY(with_overrides(file->settings, overrides));
  auto safeguards = std::make_unique<Safeguards>(backend->directory(), *file);
  auto objects = backend->open_objects(file->settings, *safeguards);
  return GuardedStore{std::move(safeguards), std::move(backend), std::move(*file),
                      std::move(objects)};
}

}  // namespace packfs
