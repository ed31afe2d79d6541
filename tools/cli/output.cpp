#include "tools/cli/output.h"

#include <chrono>
#include <utility>

#include "base/text.h"

namespace packfs {

Result<int> report(Console& console, const Arguments& arguments, const Json& json,
                   std::string_view text, int status) {
  TRY(arguments.has(kJson.name) ? console.print(json.indented()) : console.print(text));
  return status;
}

Status BufferedOutput::add(std::string_view text) {
  buffer_ += text;
  return buffer_.size() < 64 * kKiB ? Status() : flush();
}

Status BufferedOutput::flush() {
  if (console_.interrupted()) return fail(ECANCELED, "interrupted");
  return console_.print(std::exchange(buffer_, {}));
}

Progress progress_on(Console& console) {
  using std::chrono::steady_clock;
  return [&console, shown = steady_clock::now(), began = steady_clock::now(),
          current = std::string(), done_before = uint64_t{0}](std::string_view stage, uint64_t done,
                                                              uint64_t total) mutable -> Status {
    if (steady_clock::now() - shown < std::chrono::milliseconds(100)) return {};
    shown = steady_clock::now();
    std::string line(stage);
    if (done > 0) line += ": " + format_size(done);
    if (total > 0 && done > 0) line += " of " + format_size(std::max(done, total));
    if (stage != current || done < done_before) {
      current = stage;
      began = shown;
      done_before = done;
    }
    const double seconds = std::chrono::duration<double>(shown - began).count();
    if (seconds >= 1 && done > done_before) {
      const double rate = static_cast<double>(done - done_before) / seconds;
      line += fmt::format(", {}/s", format_size(static_cast<uint64_t>(rate)));
      const auto left = static_cast<uint64_t>(static_cast<double>(total - done) / rate);
      if (total > done)
        line += fmt::format(", {}:{:02}:{:02} left", left / kHour, left / kMinute % 60, left % 60);
    }
    console.show_progress(line);
    if (console.interrupted()) return fail(ECANCELED, "interrupted; the store is sound");
    return {};
  };
}

}  // namespace packfs
