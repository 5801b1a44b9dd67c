#include "export/scaling_plot.h"

#include <inttypes.h>
#include <math.h>

#include "base/escape.h"

// In pixels. Two panels of the same size stand side by side, with the legend to their right.
enum { LEFT = 60, TOP = 70, PANEL = 300, GAP = 90, LEGEND = 500, BOTTOM = 55 };
enum { SECOND_LEFT = LEFT + PANEL + GAP, LEGEND_LEFT = SECOND_LEFT + PANEL + 20 };
#define TITLE_BYTES 130
#define LABEL_BYTES 52
// Sizes that would be closer on the axis than this get no label.
#define LEAST_LABEL_GAP 28

// Okabe and Ito's, which the colour-blind can tell apart.
static const char *const colours[] = {"#d55e00", "#e69f00", "#cc79a7", "#009e73", "#56b4e9"};
#define NAMED_LOSSES COUNT_OF(colours)
#define USEFUL_COLOUR "#0072b2"
#define REST_COLOUR "#999"

static void write_text(FILE *out, double x, double y, const char *anchor, const char *text,
                       size_t most_bytes)
{
    SCOPED_BUFFER(plain);
    escape_for_terminal(&plain, text);
    fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='%s'>", x, y, anchor);
    const char *start = buffer_text(&plain), *at = start;
    for (size_t bytes; *at && (size_t)(at - start) < most_bytes; at += bytes) {
        bytes = character_bytes(at);
        if (*at == '<' || *at == '>' || *at == '&')
            fprintf(out, "&#%d;", *at);
        else
            fwrite(at, 1, bytes, out);
    }
    fprintf(out, "%s</text>\n", *at ? "..." : "");
}

static void write_number(FILE *out, double x, double y, const char *anchor, double number,
                         const char *unit)
{
    fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='%s'>%.7g%s</text>\n", x, y, anchor, number,
            unit);
}

static void write_grid_line(FILE *out, int left, double y, double value, const char *unit)
{
    fprintf(out, "<path d='M%d %.1fh%d' stroke='#ddd'/>\n", left, y, PANEL);
    write_number(out, left - 6, y + 4, "end", value, unit);
}

static void write_panel_labels(FILE *out, int left, const char *title)
{
    write_text(out, left, TOP - 16, "start", title, SIZE_MAX);
    write_text(out, left + PANEL / 2.0, TOP + PANEL + 40, "middle", "size", SIZE_MAX);
}

// Both axes are logarithmic, since sizes mostly double.
static void write_speedup(FILE *out, const struct scaling *scaling)
{
    double smallest = (double)scaling->sizes.items[0].size,
           width = log2((double)VEC_LAST(scaling->sizes).size / smallest), low = 0, high = width;
    VEC_EACH (size, scaling->sizes) {
        low = MIN(low, log2(scaling_speedup(scaling, size)));
        high = MAX(high, log2(scaling_speedup(scaling, size)));
    }
    int lowest = (int)floor(low), highest = (int)ceil(high);
    double per_doubling = (double)PANEL / (highest - lowest), one_y = TOP + highest * per_doubling;
    write_panel_labels(out, LEFT, scaling->is_weak ? "Scaled speed-up" : "Speed-up");
    for (int power = lowest; power <= highest; power++)
        write_grid_line(out, LEFT, one_y - power * per_doubling, exp2(power), "");
    fprintf(out, "<path d='M%d %.1fl%d %.1f' stroke='" REST_COLOUR "' stroke-dasharray='5'/>\n",
            LEFT, one_y, PANEL, -width * per_doubling);
    write_text(out, LEFT + PANEL + 5, one_y - width * per_doubling - 5, "start", "ideal", SIZE_MAX);
    double last_x = LEFT, last_y = one_y, labelled_x = -LEAST_LABEL_GAP;
    VEC_EACH (size, scaling->sizes) {
        double x = LEFT + PANEL * log2((double)size->size / smallest) / width,
               y = one_y - log2(scaling_speedup(scaling, size)) * per_doubling;
        fprintf(out,
                "<path d='M%.1f %.1fL%.1f %.1f' stroke='" USEFUL_COLOUR "' stroke-width='2'/>"
                "<circle cx='%.1f' cy='%.1f' r='4' fill='" USEFUL_COLOUR "'/>\n",
                last_x, last_y, x, y, x, y);
        last_x = x;
        last_y = y;
        if (x - labelled_x < LEAST_LABEL_GAP)
            continue;
        write_number(out, x, TOP + PANEL + 18, "middle", (double)size->size, "");
        labelled_x = x;
    }
    write_number(out, last_x + 8, last_y + 12, "start",
                 round(100 * scaling_speedup(scaling, &VEC_LAST(scaling->sizes))) / 100, "");
}

// The parts of the path that lose most at the largest size. Gives how many there are.
static size_t choose_losses(const struct scaling *scaling, size_t parts[NAMED_LOSSES])
{
    const struct scaling_size *largest = &VEC_LAST(scaling->sizes);
    SCOPED_MEMORY bool *is_chosen = NEW_ARRAY(bool, scaling->parts.count);
    for (size_t count = 0; count < NAMED_LOSSES; count++) {
        // Less than a pixel would show only in the legend.
        double least_ns = scaling_time_ns(largest, WHOLE_RUN) / PANEL, most_ns = least_ns;
        for (size_t part = 0; part < scaling->parts.count; part++) {
            double ns = scaling_lost_ns(scaling, largest, part);
            if (is_chosen[part] || scaling->parts.items[part].kind == SCALING_WAIT || ns <= most_ns)
                continue;
            most_ns = ns;
            parts[count] = part;
        }
        if (most_ns == least_ns)
            return count;
        is_chosen[parts[count]] = true;
    }
    return NAMED_LOSSES;
}

static void write_box(FILE *out, double x, double y, double width, double height,
                      const char *colour)
{
    fprintf(out, "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n", x, y, width,
            height, colour);
}

static void write_legend_entry(FILE *out, size_t place, const char *colour, const char *name)
{
    double y = TOP + 22.0 * (double)place;
    write_box(out, LEGEND_LEFT, y, 12, 12, colour);
    write_text(out, LEGEND_LEFT + 18, y + 11, "start", name, LABEL_BYTES);
}

static void write_losses(FILE *out, const struct scaling *scaling)
{
    size_t parts[NAMED_LOSSES] = {0}, count = choose_losses(scaling, parts);
    write_panel_labels(out, SECOND_LEFT, "Share of the run's time");
    for (int percent = 0; percent <= 100; percent += 25)
        write_grid_line(out, SECOND_LEFT, TOP + PANEL - PANEL * percent / 100.0, percent, "%");
    double slot = (double)PANEL / (double)scaling->sizes.count, labelled_x = 0;
    VEC_EACH (size, scaling->sizes) {
        double x = SECOND_LEFT + slot * (double)(size - scaling->sizes.items) + slot / 6,
               width = slot * 2 / 3, per_ns = PANEL / scaling_time_ns(size, WHOLE_RUN),
               room = PANEL * (1 - MIN(scaling_efficiency(scaling, size), 1));
        write_box(out, x, TOP + room, width, PANEL - room, USEFUL_COLOUR);
        // What scales better than ideally makes up for some of the losses, so they may not all fit.
        for (size_t i = 0; i < count; i++) {
            double height = MIN(room, MAX(scaling_lost_ns(scaling, size, parts[i]), 0) * per_ns);
            room -= height;
            write_box(out, x, TOP + room, width, height, colours[i]);
        }
        write_box(out, x, TOP, width, room, REST_COLOUR);
        if (x - labelled_x < LEAST_LABEL_GAP)
            continue;
        write_number(out, x + width / 2, TOP + PANEL + 18, "middle", (double)size->size, "");
        labelled_x = x;
    }
    write_legend_entry(out, 0, REST_COLOUR, "other losses");
    for (size_t i = 0; i < count; i++)
        write_legend_entry(out, count - i, colours[i], scaling->parts.items[parts[i]].name);
    write_legend_entry(out, count + 1, USEFUL_COLOUR, "ideal time");
}

void scaling_plot_write(FILE *out, const struct scaling *scaling)
{
    int width = LEGEND_LEFT + LEGEND, height = TOP + PANEL + BOTTOM;
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13'>\n",
            width, height, width, height);
    write_box(out, 0, 0, width, height, "white");
    fputs("<g font-weight='bold'>", out);
    write_text(out, LEFT, 24, "start", scaling->command, TITLE_BYTES);
    fputs("</g>\n", out);
    write_speedup(out, scaling);
    write_losses(out, scaling);
    fputs("</svg>\n", out);
}
