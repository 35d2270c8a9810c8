#include "cli/lettering.h"

#include <fontconfig/fontconfig.h>
#include <ft2build.h>
#include FT_FREETYPE_H
#include <stdlib.h>
#include <string.h>

struct lettering {
    FcConfig *config;
    FcFontSet *fonts; /* the best first */
    FT_Library library;
    FT_Face *faces; /* one for each font, opened when it is first needed */
};

lettering *open_lettering(void)
{
    lettering *l = calloc(1, sizeof *l);
    FcPattern *wanted = FcNameParse((const FcChar8 *)"sans-serif:outline=true");
    if (l && wanted && (l->config = FcInitLoadConfigAndFonts()) &&
        FcConfigSubstitute(l->config, wanted, FcMatchPattern)) {
        FcResult result;
        FcDefaultSubstitute(wanted);
        l->fonts = FcFontSort(l->config, wanted, FcTrue, NULL, &result);
    }
    if (wanted)
        FcPatternDestroy(wanted);
    if (l && l->fonts && l->fonts->nfont && FT_Init_FreeType(&l->library) == 0 &&
        (l->faces = calloc((size_t)l->fonts->nfont, sizeof(FT_Face))))
        return l;
    close_lettering(l);
    return NULL;
}

void close_lettering(lettering *l)
{
    if (!l)
        return;
    FT_Done_FreeType(l->library);
    if (l->fonts)
        FcFontSetDestroy(l->fonts);
    if (l->config)
        FcConfigDestroy(l->config);
    free(l->faces);
    free(l);
}

/* If no font has the character, the first one shows its sign for that. NULL if the font cannot be read. */
static FT_Face face_for(lettering *l, FcChar32 character)
{
    int chosen = 0, index = 0;
    FcCharSet *characters;
    while (chosen < l->fonts->nfont &&
           !(FcPatternGetCharSet(l->fonts->fonts[chosen], FC_CHARSET, 0, &characters) == FcResultMatch &&
             FcCharSetHasChar(characters, character)))
        chosen++;
    chosen = chosen < l->fonts->nfont ? chosen : 0;
    FcChar8 *file;
    FcPatternGetInteger(l->fonts->fonts[chosen], FC_INDEX, 0, &index);
    if (!l->faces[chosen] && FcPatternGetString(l->fonts->fonts[chosen], FC_FILE, 0, &file) == FcResultMatch)
        FT_New_Face(l->library, (const char *)file, index, &l->faces[chosen]);
    return l->faces[chosen];
}

long write_text(lettering *l, const char *text, int height, ink_callback *ink, void *user)
{
    long width = 0;
    FcChar32 character;
    for (int length; *text && (length = FcUtf8ToUcs4((const FcChar8 *)text, &character, (int)strlen(text))) > 0;
         text += length) {
        FT_Face face = face_for(l, character);
        if (!face || FT_Set_Pixel_Sizes(face, 0, (FT_UInt)height) != 0 ||
            FT_Load_Char(face, character, FT_LOAD_RENDER | FT_LOAD_NO_BITMAP) != 0)
            continue;
        const FT_Bitmap *glyph = &face->glyph->bitmap;
        for (long y = 0; ink && y < (long)glyph->rows; y++)
            for (long x = 0; x < (long)glyph->width; x++)
                ink(user, width + face->glyph->bitmap_left + x, y - face->glyph->bitmap_top,
                    glyph->buffer[y * glyph->pitch + x]);
        width += face->glyph->advance.x >> 6; /* from 26.6 fixed point */
    }
    return width;
}
