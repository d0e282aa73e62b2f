#include "lang/suggestion.h"

#include "base/text.h"

#include <string.h>
#include <sys/param.h>

enum { LONGEST_SUGGESTION = 64 };

/* Not tolower, which follows the locale. */
static int fold_case(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

/* Insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int cost[LONGEST_SUGGESTION + 1][LONGEST_SUGGESTION + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            int insert_or_delete = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            int replace = cost[i - 1][j - 1] + (fold_case(a[i - 1]) != fold_case(b[j - 1]));
            cost[i][j] = MIN(insert_or_delete, replace);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    int wanted_length = (int)strnlen(suggestion->wanted, LONGEST_SUGGESTION + 1);
    int length = (int)strnlen(candidate, LONGEST_SUGGESTION + 1);
    if (wanted_length > LONGEST_SUGGESTION || length > LONGEST_SUGGESTION || !strcmp(candidate, suggestion->wanted))
        return;
    int distance = edit_distance(suggestion->wanted, wanted_length, candidate, length);
    if (distance > 3 || distance > MAX(wanted_length, length) / 3)
        return;
    /* Ties go by spelling, so that the answer does not depend on the order of a hash table. */
    if (!suggestion->best || distance < suggestion->distance ||
        (distance == suggestion->distance && strcmp(candidate, suggestion->best) < 0)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *suggestion_text(struct arena *arena, const struct suggestion *suggestion)
{
    return suggestion->best ? arena_printf(arena, "; did you mean '%s'?", suggestion->best) : "";
}
