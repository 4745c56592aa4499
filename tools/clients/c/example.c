/*
 * Runs a command in a read-only sandbox, and prints what it said and how it ended.
 *
 *     cc example.c $(pkg-config --cflags --libs corral)
 */
#include <corral.h>
#include <stdio.h>

int main(void)
{
    const char *argv[] = {"sh", "-c", "echo hello from $CORRAL_SANDBOX", NULL};
    struct corral_failure failure;
    struct corral_request *run;

    if (corral_run("{\"profile\": \"read-only\"}", argv, &run, &failure) < 0) {
        fprintf(stderr, "%s\n%s\n", failure.message, failure.remedy);
        return 125;
    }

    struct corral_record *result = corral_request_result(run);
    int status = (int)corral_record_number(result, "exit_code");

    fputs(corral_request_output(run, 1, NULL), stdout);
    printf("%s with %d; the network boundary was %s\n", corral_record_text(result, "outcome"),
           status, corral_record_text(result, "evidence.network"));
    corral_request_free(run);
    return status;
}
