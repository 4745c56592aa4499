/*
 * Prints the tables of read-only programs: a row a line, with tabs between the fields.
 */
#include <stdio.h>

#include "base/macro.h"
#include "policy/read_only_table.h"

static void print(const char *table, const struct corral_readers *readers)
{
    CORRAL_EACH_IN (row, readers->rows, readers->count)
        printf("%s\t%s\t%s\t%s\t%s\n", table, row->name,
               row->grammar == CORRAL_READER_WORDS ? "words" : "clusters",
               row->harmless ? row->harmless : "", row->mutating ? row->mutating : "");
}

int main(void)
{
    print("readers", &corral_readers);
    print("wrappers", &corral_reader_wrappers);
    return 0;
}
