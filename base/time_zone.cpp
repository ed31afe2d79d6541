#include "base/time_zone.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/text.h"

namespace packfs {
namespace {

constexpr auto kSignedDay = static_cast<int64_t>(kDay);

thread_local const TimeZone* zone_of_thread = nullptr;

int64_t offset_of_process(time_t moment) {
  tm fields{};
  return localtime_r(&moment, &fields) != nullptr ? fields.tm_gmtoff : 0;
}

}  // namespace

// The C library does not list a zone's changes, so they are searched for.
TimeZone TimeZone::of_process() {
  constexpr int64_t kYear2100 = 4'102'444'800;
  constexpr int64_t kShortestPeriod = 6 * kSignedDay;
  TimeZone zone{{{0, offset_of_process(0)}}};
  for (int64_t known = 0; known < kYear2100;) {
    const int64_t offset = zone.periods.back().offset;
    int64_t next = known + kShortestPeriod;
    if (offset_of_process(next) != offset) {
      while (next - known > 1) {
        const int64_t middle = known + (next - known) / 2;
        (offset_of_process(middle) == offset ? known : next) = middle;
      }
      zone.periods.push_back({next, offset_of_process(next)});
    }
    known = next;
  }
  return zone;
}

LocalZoneScope::LocalZoneScope(TimeZone zone)
    : zone_(std::move(zone)), outer_(std::exchange(zone_of_thread, &zone_)) {}

LocalZoneScope::~LocalZoneScope() { zone_of_thread = outer_; }

int64_t local_offset(int64_t moment) {
  if (zone_of_thread == nullptr || zone_of_thread->periods.empty())
    return offset_of_process(moment);
  const auto& periods = zone_of_thread->periods;
  const auto after = std::ranges::upper_bound(periods.begin() + 1, periods.end(), moment, {},
                                              &TimeZone::Period::start);
  return std::clamp(std::prev(after)->offset, -kSignedDay, kSignedDay);
}

std::vector<int64_t> local_moments(int64_t wall_time) {
  std::vector<int64_t> moments;
  for (const int64_t nearby : {wall_time - kSignedDay, wall_time + kSignedDay}) {
    const int64_t moment = wall_time - local_offset(nearby);
    if (moment + local_offset(moment) == wall_time && std::ranges::count(moments, moment) == 0)
      moments.push_back(moment);
  }
  return moments;
}

int64_t local_beginning(int64_t wall_time) {
  const std::vector<int64_t> moments = local_moments(wall_time);
  return moments.empty() ? wall_time - local_offset(wall_time - kSignedDay) : moments.front();
}

}  // namespace packfs
