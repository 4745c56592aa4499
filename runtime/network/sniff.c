/*
 * A request line is a token, a target and "HTTP/". It is recognised before its end, so no server
 * has had a whole line by then.
 */
#include "network/sniff.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "network/http_head.h"
#include "network/tls_hello.h"

enum corral_speech corral_sniff_tls(const uint8_t *data, size_t size)
{
    /* Some servers take any version below 16.0 in the first record, and skip warnings before it. */
    if (size > 0 && data[0] != CORRAL_TLS_HANDSHAKE && data[0] != CORRAL_TLS_ALERT)
        return CORRAL_SPEECH_OTHER;
    if (size > 1 && data[1] >= 16)
        return CORRAL_SPEECH_OTHER;
    if (size <= CORRAL_TLS_HEADER_SIZE)
        return CORRAL_SPEECH_UNDECIDED;

    /* Other protocols start with a length, whose first byte can be anything. */
    bool usual_version = data[1] == 3 && data[2] >= 1 && data[2] <= 4;
    bool usual_content = data[0] == CORRAL_TLS_ALERT
                             ? data[3] == 0 && data[4] == 2
                             : data[CORRAL_TLS_HEADER_SIZE] == CORRAL_TLS_CLIENT_HELLO;
    return usual_version || usual_content ? CORRAL_SPEECH_TLS : CORRAL_SPEECH_OTHER;
}

static bool is_usual_method(const char *word)
{
    static const char *const methods[] = {"get",   "head",   "post",   "put",
                                          "patch", "delete", "options"};

    CORRAL_EACH (method, methods)
        if (corral_text_is(word, *method))
            return true;
    return false;
}

static enum corral_speech end_word(struct corral_sniffer *sniffer)
{
    if (sniffer->words == 1) {
        sniffer->has_usual_method = is_usual_method(sniffer->word);
        sniffer->prefaces = corral_text_is(sniffer->word, "pri");
    }
    sniffer->length = 0;
    memset(sniffer->word, 0, sizeof(sniffer->word));

    /* Some servers allow spaces in a path, so then the version may be any later word. */
    return sniffer->words < 3 || sniffer->has_path ? CORRAL_SPEECH_UNDECIDED : CORRAL_SPEECH_OTHER;
}

enum corral_speech corral_sniff_http(struct corral_sniffer *sniffer, uint8_t byte)
{
    const char *word = sniffer->word;

    /* HTTP/0.9 has no version, and some servers still read a host from such a request. */
    if (byte == '\n' && sniffer->words > 0)
        return sniffer->is_http_without_version ? CORRAL_SPEECH_HTTP : CORRAL_SPEECH_OTHER;
    if (isspace(byte))
        return sniffer->length > 0 ? end_word(sniffer) : CORRAL_SPEECH_UNDECIDED;

    if (sniffer->length == 0 && sniffer->words < 3)
        sniffer->words++;
    if (sniffer->length < sizeof(sniffer->word) - 1)
        sniffer->word[sniffer->length++] = (char)tolower(byte);

    if (sniffer->words == 1)
        return corral_http_is_token(byte) ? CORRAL_SPEECH_UNDECIDED : CORRAL_SPEECH_OTHER;
    if (sniffer->words == 2) {
        bool is_url = corral_text_is(word, "http://") || corral_text_is(word, "https://");

        sniffer->has_path |= byte == '/';
        sniffer->is_http_without_version |= sniffer->has_usual_method && (is_url || *word == '/');
        return CORRAL_SPEECH_UNDECIDED;
    }
    sniffer->is_http_without_version = false;
    if (!corral_text_after(word, "http/") || sniffer->length == strlen("http/"))
        return CORRAL_SPEECH_UNDECIDED;
    return sniffer->prefaces && byte == '2' ? CORRAL_SPEECH_OTHER : CORRAL_SPEECH_HTTP;
}
