#include "tools/print.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { LONGEST_IN_FULL = 256, EDGE_ITEMS = 3 };

/* digits * 10^exponent */
struct decimal {
    uint64_t digits;
    int exponent;
};

/* The decimal of `ndigits` digits that is nearest to `magnitude`. */
static struct decimal nearest_decimal(double magnitude, int ndigits)
{
    char text[32], *at = text;
    snprintf(text, sizeof text, "%.*e", ndigits - 1, magnitude);
    struct decimal decimal = { 0 };
    for (; *at != 'e'; at++)
        if (*at != '.')
            decimal.digits = decimal.digits * 10 + (uint64_t)(*at - '0');
    decimal.exponent = (int)strtol(at + 1, NULL, 10) - (ndigits - 1);
    return decimal;
}

static bool reads_back(struct tool *tool, struct decimal decimal, tile_dtype dtype, double magnitude)
{
    char text[40], narrow[sizeof(double)];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.digits, decimal.exponent);
    double value = strtod(text, NULL);
    convert_numbers(tool, dtype, narrow, TILE_FLOAT64, &value, 1);
    convert_numbers(tool, TILE_FLOAT64, &value, dtype, narrow, 1);
    return value == magnitude;
}

static struct decimal shortest_decimal(struct tool *tool, tile_dtype dtype, double magnitude)
{
    if (dtype >= TILE_FLOAT8_E8M0FNU) /* so coarse that 0.25 would show as 0.2 */
        dtype = TILE_FLOAT32;
    /* The gap below a power of two is half that above, so the farther neighbour may be the one that reads back. */
    int ignored;
    bool lopsided = frexp(magnitude, &ignored) == 0.5;
    struct decimal best = nearest_decimal(magnitude, DBL_DECIMAL_DIG);
    for (int fewest = 1, most = DBL_DECIMAL_DIG; fewest < most;) {
        int ndigits = (fewest + most) / 2;
        struct decimal decimal = nearest_decimal(magnitude, ndigits);
        bool enough = reads_back(tool, decimal, dtype, magnitude);
        if (!enough && lopsided) {
            decimal.digits++;
            enough = reads_back(tool, decimal, dtype, magnitude);
        }
        if (enough) {
            best = decimal;
            most = ndigits;
        } else {
            fewest = ndigits + 1;
        }
    }
    return best;
}

/* As Python lays out a float that is not a small whole number. */
static void print_decimal(FILE *out, struct decimal decimal)
{
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, decimal.digits), point = count + decimal.exponent;
    if (point < -3 || point >= count)
        fprintf(out, "%c%s%se%+03d", digits[0], count > 1 ? "." : "", digits + 1, point - 1);
    else if (point <= 0)
        fprintf(out, "0.%.*s%s", -point, "000", digits);
    else
        fprintf(out, "%.*s.%s", point, digits, digits + point);
}

static void print_real(struct tool *tool, FILE *out, tile_dtype dtype, const char *element, const char *plus)
{
    double value;
    convert_numbers(tool, TILE_FLOAT64, &value, dtype, element, 1);
    fputs(signbit(value) && !isnan(value) ? "-" : plus, out);
    double magnitude = fabs(value);
    if (!isfinite(magnitude) || (magnitude < 1e16 && magnitude == floor(magnitude)))
        fprintf(out, "%.1f", magnitude);
    else
        print_decimal(out, shortest_decimal(tool, dtype, magnitude));
}

static void print_struct(struct tool *tool, FILE *out, const tile_struct *layout, const char *element)
{
    if (!layout->nfields) {
        fputs("b'", out);
        for (size_t i = 0; i < layout->size; i++) {
            unsigned char c = (unsigned char)element[i];
            fprintf(out, c >= ' ' && c <= '~' && c != '\'' && c != '\\' ? "%c" : "\\x%02x", c);
        }
        fputc('\'', out);
        return;
    }
    for (size_t i = 0; i < layout->nfields; i++) {
        fputs(i ? ", " : "(", out);
        print_element(tool, out, layout->fields[i].dtype, element + layout->fields[i].offset);
    }
    fputs(layout->nfields == 1 ? ",)" : ")", out);
}

void print_element(struct tool *tool, FILE *out, tile_dtype dtype, const char *element)
{
    tile_dtype part = dtype_part(dtype);
    if (tile_dtype_struct(dtype)) {
        print_struct(tool, out, tile_dtype_struct(dtype), element);
    } else if (part) {
        fputc('(', out);
        print_real(tool, out, part, element, "");
        print_real(tool, out, part, element + tile_dtype_size(part), "+");
        fputs("j)", out);
    } else if (dtype_is_real(dtype)) {
        print_real(tool, out, dtype, element, "");
    } else if (dtype == TILE_BOOL) {
        fputs(*element ? "True" : "False", out);
    } else {
        int64_t value;
        convert_numbers(tool, TILE_INT64, &value, dtype, element, 1);
        fprintf(out, dtype == TILE_UINT64 ? "%" PRIu64 : "%" PRId64, value);
    }
}

static void print_axis(struct tool *tool, FILE *out, const struct array *array, int64_t *index, int axis, bool abridged)
{
    if (axis == array->rank) {
        print_element(tool, out, array->dtype, array_at(array, index));
        return;
    }
    int64_t extent = array->shape[axis];
    fputc('[', out);
    for (int64_t i = 0; i < extent && !ferror(out); i++) {
        if (i)
            fputs(", ", out);
        if (abridged && i == EDGE_ITEMS && extent > 2 * EDGE_ITEMS) {
            fputs("..., ", out);
            i = extent - EDGE_ITEMS;
        }
        index[axis] = i;
        print_axis(tool, out, array, index, axis + 1, abridged);
    }
    fputc(']', out);
}

void print_array(struct tool *tool, FILE *out, const struct array *array, bool abridged)
{
    int64_t index[TILE_MAX_RANK], count = array_count(array);
    print_axis(tool, out, array, index, 0, abridged && (count > LONGEST_IN_FULL || count == 0));
}
