/*
 * libvterm has a pen too, but it reads past the end of a colour that is cut short, and takes the
 * parts of one that it does not know, such as an underline's, for attributes.
 */
#include "terminal/pen.h"

enum { FOREGROUND = 38, BACKGROUND = 48, UNDERLINE_COLOUR = 58, FORM_DIRECT = 2, FORM_INDEXED = 5 };

static const struct attribute {
    uint16_t on, off;
    uint32_t bit;
} attributes[] = {
    {1, 22, CORRAL_PEN_BOLD},       {3, 23, CORRAL_PEN_ITALIC}, {4, 24, CORRAL_PEN_UNDERLINE},
    {21, 24, CORRAL_PEN_UNDERLINE}, {5, 25, CORRAL_PEN_BLINK},  {6, 25, CORRAL_PEN_BLINK},
    {7, 27, CORRAL_PEN_REVERSE},    {9, 29, CORRAL_PEN_STRIKE},
};

static bool takes_colour(uint16_t number)
{
    return number == FOREGROUND || number == BACKGROUND || number == UNDERLINE_COLOUR;
}

/* How many arguments belong together: "4:3", "38:2::r:g:b", or the older "38;5;n". */
static unsigned group_size(const struct corral_token *token, unsigned first)
{
    unsigned left = token->count - first, size = 1;

    while (size < left && (token->joined & CORRAL_BIT(first + size)))
        size++;
    if (size == 1 && left > 1 && takes_colour(token->arguments[first]))
        size = token->arguments[first + 1] == FORM_DIRECT ? 5 : 3;
    return CORRAL_MIN(size, left);
}

static void select_colour(uint32_t *colour, const uint16_t *group, unsigned size)
{
    if (size >= 3 && group[1] == FORM_INDEXED && group[2] <= UINT8_MAX)
        *colour = CORRAL_COLOUR_INDEXED | group[2];
    if (size < 5 || group[1] != FORM_DIRECT)
        return;

    /* A colour space may come first. */
    const uint16_t *rgb = group + (size > 5 ? 3 : 2);
    if ((rgb[0] | rgb[1] | rgb[2]) <= UINT8_MAX)
        *colour = (uint32_t)(CORRAL_COLOUR_DIRECT | rgb[0] << 16 | rgb[1] << 8 | rgb[2]);
}

static void select_attribute(struct corral_pen *pen, unsigned number)
{
    CORRAL_EACH (attribute, attributes) {
        if (number == attribute->on)
            pen->attributes |= attribute->bit;
        if (number == attribute->off)
            pen->attributes &= ~attribute->bit;
    }
}

static void select_group(struct corral_pen *pen, const uint16_t *group, unsigned size)
{
    unsigned number = group[0], tens = number / 10, units = number % 10;
    bool plain = tens == 3 || tens == 4, bright = tens == 9 || tens == 10;
    uint32_t *colour = tens == 3 || tens == 9 ? &pen->foreground : &pen->background;

    if (number == 0)
        *pen = (struct corral_pen){0};
    else if (number == 4 && size > 1 && group[1] == 0)
        pen->attributes &= ~(uint32_t)CORRAL_PEN_UNDERLINE;
    else if ((plain || bright) && units < 8)
        *colour = CORRAL_COLOUR_INDEXED | (bright ? units + 8 : units);
    else if (plain && units == 8)
        select_colour(colour, group, size);
    else if (plain)
        *colour = 0;
    else
        select_attribute(pen, number);
}

void corral_pen_select(struct corral_pen *pen, const struct corral_token *token)
{
    if (token->count == 0)
        *pen = (struct corral_pen){0};
    for (unsigned i = 0, size; i < token->count; i += size) {
        size = group_size(token, i);
        select_group(pen, token->arguments + i, size);
    }
}

static uint32_t cube_level(uint32_t step)
{
    return step ? 55 + 40 * step : 0;
}

uint32_t corral_colour_rgb(uint32_t colour)
{
    static const uint32_t named[] = {
        0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5,
        0x7f7f7f, 0xff0000, 0x00ff00, 0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
    };
    enum { CUBE = 16, GREYS = 232 };
    uint32_t value = colour & 0xffffff;

    if (colour & CORRAL_COLOUR_DIRECT)
        return value;
    if (value < CUBE)
        return named[value];
    if (value >= GREYS)
        return (8 + 10 * (value - GREYS)) * 0x010101;
    value -= CUBE;
    return cube_level(value / 36) << 16 | cube_level(value / 6 % 6) << 8 | cube_level(value % 6);
}
