/* Formats numbers as short text and draws small graphs. NaN means unknown. Main thread. */
#ifndef CLI_DISPLAY_FORMAT_H
#define CLI_DISPLAY_FORMAT_H

#include "writer.h"

#include <warren/discovery.h>

enum { FORMATTED_SIZE = 32 };

/* Returned by value, so its text lasts until the end of the calling expression. */
struct formatted {
    char text[FORMATTED_SIZE];
};

struct formatted format_count(double count);     /* 12, 9876, 12.3k, 4.56M */
struct formatted format_rate(double rate);       /* The same, with a decimal below 10. */
struct formatted format_seconds(double seconds); /* 85us, 1.2ms, 340ms, 12s */
struct formatted format_share(double share);     /* 0%, 0.3%, 45% */

double backlog_of(const warren_service_info *service);

/* Graphs the last `width` of `count` values, oldest first, scaled to the highest of them. */
void draw_history(struct writer *writer, enum style style, const double *values, int count,
                  int width);

/* `share` is from 0 to 1. */
void draw_bar(struct writer *writer, enum style style, double share, int width);

#endif
