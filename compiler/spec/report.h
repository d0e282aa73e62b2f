/* How print and assert reach the host. A kernel writes records of 64-bit words into a buffer: a message's number, then
 * the raw bits of each element that the message shows. The host formats them afterwards. */
#ifndef TILE_SPEC_REPORT_H
#define TILE_SPEC_REPORT_H

#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>

enum { REPORT_FAILURE_WORDS = 29 };

/* Before a launch, zero this and set `capacity`. That many words follow it, and need not be zeroed. */
struct report_header {
    uint64_t capacity;
    uint64_t used;                          /* may pass the capacity: records that do not fit are dropped */
    uint64_t failures;                      /* blocks that an assert or a check ended */
    uint64_t failure[REPORT_FAILURE_WORDS]; /* the record of the first of them */
};

/* Messages are plain strings, so that they can be stored. */
struct report_table {
    int count;
    const char *const *messages;
    bool prints; /* if not, the capacity may be zero */
};

/* Appends what the kernel printed, given the first min(used, capacity) words after the header.
 * Returns false if some output was dropped. */
bool report_format_output(struct text *out, const struct report_table *table, const struct report_header *header,
                          const uint64_t *words);
/* Appends the first failure, which starts "FILE:LINE:COLUMN: error: ". Call it only if `failures` is not zero. */
void report_format_failure(struct text *out, const struct report_table *table, const struct report_header *header);

/* Appends one message, whose fields take their elements from `words`. */
void report_format_message(struct text *out, const char *message, const uint64_t *words, size_t count);
/* The length of the printf conversion, such as "08.3f", that starts `text`; 0 if it is not one that a field can have.
 */
size_t report_conversion_length(const char *text);
bool report_shows_float(char letter);

#endif
