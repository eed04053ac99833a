// Draws the throughput table as a bar chart of windlass and the XADD baseline for each workload.
#include "tests/benchmark/suites.hpp"

namespace windlass::bench {

std::string format_chart_svg(const std::vector<throughput_result>& rows) {
  constexpr double bars_left = 130;
  constexpr double bars_width = 440;
  constexpr std::size_t row_height = 28;
  double max_rate = 1;
  for (const auto& row : rows) max_rate = std::max({max_rate, row.events_per_second, row.baseline_events_per_second});

  auto svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="22" font-weight="bold">JSON events per second: <tspan fill="#1f6fb2">windlass</tspan>, and <tspan fill="#777">Redis's maximum XADD throughput</tspan></text>
)",
      row_height * rows.size() + 48);
  std::size_t top = 38;
  for (const auto& [label, indexer_rate, baseline_rate] : rows) {
    auto text = label;
    std::erase_if(text, [](char c) { return c == '<' || c == '&'; });
    const auto scale = bars_width / max_rate;
    svg += fmt::format(R"(<text x="{0:.0f}" y="{1}" text-anchor="end">{2}</text>
<rect x="{3}" y="{4}" width="{5:.0f}" height="22" fill="#ccc"/><rect x="{3}" y="{6}" width="{7:.0f}" height="12" fill="#1f6fb2"/>
<text x="{8:.0f}" y="{1}">{9:.0f}k of {10:.0f}k</text>
)",
                       bars_left - 8, top + 15, text, bars_left, top, baseline_rate * scale, top + 5,
                       indexer_rate * scale, bars_left + std::max(indexer_rate, baseline_rate) * scale + 8,
                       indexer_rate / 1000, baseline_rate / 1000);
    top += row_height;
  }
  return svg + "</svg>\n";
}

}  // namespace windlass::bench
