/* Numbers as short text and as small graphs. Main thread. */
#include "figures.h"

#include <math.h>

enum { THOUSAND = 1000, PERCENT = 100, LEVELS = 8 };

/* Below these, a number still has one, two, three or four digits once it is rounded. */
static const double one_digit = 9.95;
static const double two_digits = 99.95;
static const double three_digits = 999.5;
static const double four_digits = 9999.5;

static struct figure figure_of(double value, int decimals, const char *unit) {
    struct figure figure = {"-"};
    if (!isnan(value))
        snprintf(figure.text, sizeof figure.text, "%.*f%s", decimals, value, unit);
    return figure;
}

struct figure figure_of_count(double count) {
    static const char *const units[] = {"k", "M", "G", "T", "P", "E", NULL};
    if (!(count >= four_digits))
        return figure_of(count, 0, "");
    const char *const *unit = units;
    for (count /= THOUSAND; count >= three_digits && unit[1]; unit++)
        count /= THOUSAND;
    return figure_of(count, count < two_digits, *unit);
}

struct figure figure_of_rate(double rate) {
    return rate > 0 && rate < one_digit ? figure_of(rate, 1, "") : figure_of_count(rate);
}

struct figure figure_of_seconds(double seconds) {
    const double ms = seconds * THOUSAND;
    if (ms * THOUSAND < three_digits)
        return figure_of(ms * THOUSAND, 0, "us");
    return ms < three_digits ? figure_of(ms, ms < one_digit, "ms")
                             : figure_of(seconds, seconds < one_digit, "s");
}

/* A few failures among many calls must not look like none. */
struct figure figure_of_share(double share) {
    static const double least_shown = 0.1;
    const double percent = share * PERCENT;
    if (percent > 0 && percent < least_shown)
        return (struct figure){"<0.1%"};
    return figure_of(percent, percent > 0 && percent < one_digit, "%");
}

double backlog_of(const warren_service_info *service) {
    return service->backlog < 0 ? NAN : (double)service->backlog;
}

void draw_history(struct pen *pen, enum ink ink, const double *values, int count, int width) {
    /* The tallest is left out, so that the graphs of two rows do not run together. */
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    values += count - width;
    double highest = 0;
    for (int i = 0; i < width; i++)
        highest = fmax(highest, values[i]);
    for (int i = 0; i < width; i++) {
        if (!isfinite(values[i]))
            pen_skip(pen, 1);
        else if (values[i] <= 0)
            pen_write(pen, DIM, blocks[0]);
        else
            pen_write(pen, ink, blocks[lround(values[i] / highest * (LEVELS - 2))]);
    }
}

void draw_bar(struct pen *pen, enum ink ink, double share, int width) {
    const long filled = isnan(share) ? 0 : lround(share * width);
    for (int i = 0; i < width; i++)
        pen_write(pen, i < filled ? ink : DIM, i < filled ? "■" : "·");
}
