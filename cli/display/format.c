/* Formats numbers as short text and draws small graphs. Main thread. */
#include "format.h"

#include <math.h>

enum { THOUSAND = 1000, PERCENT = 100, LEVELS = 8 };

/* Below these, a number still has one, two, three or four digits once it is rounded. */
static const double one_digit = 9.95;
static const double two_digits = 99.95;
static const double three_digits = 999.5;
static const double four_digits = 9999.5;

static struct formatted format_number(double value, int decimals, const char *unit) {
    struct formatted formatted = {"-"};
    if (!isnan(value))
        snprintf(formatted.text, sizeof formatted.text, "%.*f%s", decimals, value, unit);
    return formatted;
}

struct formatted format_count(double count) {
    static const char *const units[] = {"k", "M", "G", "T", "P", "E", NULL};
    if (!(count >= four_digits))
        return format_number(count, 0, "");
    const char *const *unit = units;
    for (count /= THOUSAND; count >= three_digits && unit[1]; unit++)
        count /= THOUSAND;
    return format_number(count, count < two_digits, *unit);
}

struct formatted format_rate(double rate) {
    return rate > 0 && rate < one_digit ? format_number(rate, 1, "") : format_count(rate);
}

struct formatted format_seconds(double seconds) {
    const double ms = seconds * THOUSAND;
    if (ms * THOUSAND < three_digits)
        return format_number(ms * THOUSAND, 0, "us");
    return ms < three_digits ? format_number(ms, ms < one_digit, "ms")
                             : format_number(seconds, seconds < one_digit, "s");
}

/* Shows a tiny share as "<0.1%", so that a few failures among many calls do not look like none. */
struct formatted format_share(double share) {
    static const double min_shown = 0.1;
    const double percent = share * PERCENT;
    if (percent > 0 && percent < min_shown)
        return (struct formatted){"<0.1%"};
    return format_number(percent, percent > 0 && percent < one_digit, "%");
}

double backlog_of(const warren_service_info *service) {
    return service->backlog < 0 ? NAN : (double)service->backlog;
}

void draw_history(struct writer *writer, enum style style, const double *values, int count,
                  int width) {
    /* The tallest is left out, so that the graphs of two rows do not run together. */
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    values += count - width;
    double highest = 0;
    for (int i = 0; i < width; i++)
        highest = fmax(highest, values[i]);
    for (int i = 0; i < width; i++) {
        if (!isfinite(values[i]))
            writer_skip(writer, 1);
        else if (values[i] <= 0)
            writer_write(writer, DIM, blocks[0]);
        else
            writer_write(writer, style, blocks[lround(values[i] / highest * (LEVELS - 2))]);
    }
}

void draw_bar(struct writer *writer, enum style style, double share, int width) {
    const long filled = isnan(share) ? 0 : lround(share * width);
    for (int i = 0; i < width; i++)
        writer_write(writer, i < filled ? style : DIM, i < filled ? "■" : "·");
}
