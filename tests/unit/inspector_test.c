/*
 * Tests what the inspector makes of plain HTTP, and of protocols that it does not know.
 */
#include "inspector_fixture.h"

#define POST(fields) "POST / HTTP/1.1\r\n" HOST fields "\r\n"
#define CHUNKED POST("Transfer-Encoding: chunked\r\n")
#define UPGRADE(to) "GET / HTTP/1.1\r\n" HOST "Connection: Upgrade\r\nUpgrade: " to "\r\n\r\n"
#define SWITCHED(to) "HTTP/1.1 101 Switching\r\nUpgrade: " to "\r\n\r\n"
#define FORBIDDEN                                                                  \
    "HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nContent-Length: 26\r\n" \
    "Connection: close\r\n\r\n"

static struct rig rig;

static void close_rig(void)
{
    rig_close(&rig);
}

TestSuite(inspector, .fini = close_rig, .timeout = TIMEOUT_S);

static void client_says(const char *text)
{
    rig_feed(&rig, &rig.up, text, strlen(text));
}

static void server_says(const char *text)
{
    rig_feed(&rig, &rig.down, text, strlen(text));
}

static void start(bool narrowed, const char *text)
{
    rig_open(&rig, "good.test", narrowed, NULL);
    client_says(text);
}

static void expect_bad_request(bool narrowed, const char *text, const char *flaw)
{
    start(narrowed, text);
    cr_expect_eq(rig.result, 1, "%s", text);
    EXPECT_TAKEN_HAS(rig.inquiries, flaw);
    EXPECT_TAKEN_HAS(rig.down.out, "HTTP/1.1 400 ");
}

static void say_many(char letter, size_t count)
{
    char some[1024];

    memset(some, letter, sizeof(some));
    for (; count > 0; count -= CORRAL_MIN(count, sizeof(some))) {
        rig_feed(&rig, &rig.up, some, CORRAL_MIN(count, sizeof(some)));
        rig_take(&rig, &rig.up.out);
    }
}

Test(inspector, other_protocols_pass_unseen)
{
    static const char *const openings[] = {
        "SSH-2.0-OpenSSH_9.2 Debian\r\n",
        "GET key\r\n",
        "*1\r\n$4\r\nPING\r\n",
        "\x01\x02 binary",
        "\x16\x40 not TLS",
        "OPTIONS * RTSP/1.0\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n",
        "\r\nEHLO good.test\n",
    };

    CORRAL_EACH (opening, openings) {
        rig_open(&rig, "good.test", ORDINARY, NULL);
        rig_trickle(&rig, &rig.up, *opening, strlen(*opening));
        EXPECT_TAKEN(rig.up.out, *opening);
        EXPECT_TAKEN(rig.inquiries, "");
        cr_expect(rig.up.unseen == UINT64_MAX && rig.down.unseen == UINT64_MAX, "%s", *opening);
    }
}

Test(inspector, neither_end_is_kept_waiting_while_the_protocol_is_unknown)
{
    start(ORDINARY, "");
    server_says("220 ready\r\n");
    EXPECT_TAKEN(rig.down.out, "220 ready\r\n");
    client_says("ping");
    EXPECT_TAKEN(rig.up.out, "ping");
    server_says("pong");
    EXPECT_TAKEN(rig.down.out, "pong");
    cr_expect(rig.up.unseen == 0 && rig.down.unseen > 0);

    rig_end(&rig, &rig.up);
    EXPECT_TAKEN(rig.up.out, "");
    cr_expect(rig.up.out_ended && !rig.down.out_ended && rig.result == 0);
}

Test(inspector, a_stream_with_no_lines_is_let_go)
{
    start(ORDINARY, "");
    say_many('x', (2 << 20) + 1);
    cr_expect_eq(rig.up.unseen, UINT64_MAX);
}

Test(inspector, a_host_that_agrees_needs_no_inquiry)
{
    static const char *const requests[] = {
        GET("/a/../b?c"),
        GET("http://good.test:81/\xc3\xa9"),
        "purge / HTTP/1.1\r\nHost: GOOD.test.:8080\r\nEmpty: \r\n\r\n",
        "GET / HTTP/1.0\r\n\r\n",
    };

    CORRAL_EACH (request, requests) {
        rig_open(&rig, "good.test", ORDINARY, NULL);
        rig_trickle(&rig, &rig.up, *request, strlen(*request));
        EXPECT_TAKEN(rig.up.out, *request);
        EXPECT_TAKEN(rig.inquiries, "");
        cr_expect_eq(rig.down.unseen, 0);
    }
    rig_open(&rig, "2001:db8::1", ORDINARY, NULL);
    client_says("GET / HTTP/1.1\r\nHost: [2001:DB8:0::1]:80\r\n\r\n");
    EXPECT_TAKEN(rig.inquiries, "");
}

Test(inspector, another_host_is_found_however_it_is_sent)
{
    static const char *const requests[] = {
        "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n",
        "\r\n\n\r\nget / HTTP/1.0\r\nhOST:evil.test:80\r\n\r\n",
        "M-SEARCH2 * HTTP/1.1\r\nHost: Evil.Test.\r\n\r\n",
        GET("http://evil.test/"),
        "CONNECT evil.test:443 HTTP/1.1\r\n" HOST "\r\n",
    };

    CORRAL_EACH (request, requests) {
        rig_open(&rig, "good.test", ORDINARY, NULL);
        rig_trickle(&rig, &rig.up, *request, strlen(*request));
        EXPECT_TAKEN(rig.inquiries, "claim evil.test\n");
        EXPECT_TAKEN(rig.down.out, FORBIDDEN "corral: no rule allows it\n");
        cr_expect_null(strstr(rig_take(&rig, &rig.up.out), "HTTP/1"));
    }
    start(ORDINARY, "GET / HTTP/1.1\r\nHost: good.test:80@evil.test \xff\r\n\r\n");
    EXPECT_TAKEN(rig.inquiries, "claim \"good.test:80@evil.test\\x20\\xff\"\n");

    start(ORDINARY, "GET / HTTP/1.1\r\nHost: friend.test\r\n\r\n");
    EXPECT_TAKEN(rig.up.out, "GET / HTTP/1.1\r\nHost: friend.test\r\n\r\n");
}

Test(inspector, every_request_has_its_host_checked)
{
    start(ORDINARY, GET("/") "GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n");
    EXPECT_TAKEN(rig.inquiries, "claim evil.test\n");
    EXPECT_TAKEN(rig.up.out, GET("/"));
}

Test(inspector, ambiguous_heads_are_refused)
{
    static const char *const cases[][2] = {
        {"GET / HTTP/1.1\r\n\r\n", "no Host"},
        {POST(HOST), "more than one Host"},
        {POST("Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"), "more than one way"},
        {POST("Content-Length: 1\r\nContent-Length: 2\r\n"), "more than one way"},
        {POST("Content-Length: +1\r\n"), "malformed Content-Length"},
        {POST("Content-Length: 1, 1\r\n"), "malformed Content-Length"},
        {POST("Content-Length: 9999999999999999999\r\n"), "malformed Content-Length"},
        {POST("Content-Length:\r\n"), "malformed Content-Length"},
        {POST("Transfer-Encoding: chunked, gzip\r\n"), "other than chunked"},
        {POST("Transfer-Encoding: x\r\nTransfer-Encoding: chunked\r\n"), "other than chunked"},
        {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", "in HTTP/1.0"},
        {POST("Connection: close, content-length\r\n"), "under Connection"},
        {POST("A: b\n"), "bare line feed"},
        {POST("A: b\rHost: evil.test\r\n"), "bare carriage return"},
        {POST("A: b\r\n c\r\n"), "folded line"},
        {POST("Content-Length : 1\r\n"), "malformed header"},
        {" GET / HTTP/1.1\r\n", "does not start as"},
        {"GET\t/a b  http/1.1\r\n", "does not start as"},
        {"GET http://evil.test/\r\n", "does not start as"},
        {"POST /\r\nHost: evil.test\r\n\r\n", "does not start as"},
    };

    CORRAL_EACH (one, cases)
        for (int narrowed = ORDINARY; narrowed <= NARROWED; narrowed++) {
            expect_bad_request(narrowed, (*one)[0], (*one)[1]);
            EXPECT_TAKEN(rig.up.out, "");
        }
}

Test(inspector, ambiguous_chunks_are_refused)
{
    static const char *const cases[][2] = {
        {CHUNKED "0x1\r\n", "chunk size"},
        {CHUNKED "-1\r\n", "chunk size"},
        {CHUNKED "1 \r\n", "chunk size"},
        {CHUNKED "10000000000000001\r\n", "chunk size"},
        {CHUNKED "1;a=\"\r\n", "chunk size"},
        {CHUNKED "1;a\nb\r\n", "bare line feed"},
        {CHUNKED "1\r\nab\r\n", "longer than it says"},
        {CHUNKED "0\r\n" GET("/secret"), "trailer"},
        {CHUNKED "0\r\nhost: evil.test\r\n", "trailer"},
    };

    CORRAL_EACH (one, cases)
        expect_bad_request(ORDINARY, (*one)[0], (*one)[1]);

    start(ORDINARY, CHUNKED "A;a=\"b\"\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n" GET("/"));
    EXPECT_TAKEN(rig.up.out, CHUNKED "A;a=\"b\"\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n" GET("/"));
}

Test(inspector, heads_are_bounded)
{
    static const char opening[] = "GET / HTTP/1.1\r\n" HOST "A: ";

    for (int excess = 0; excess <= 1; excess++) {
        start(ORDINARY, opening);
        say_many('a', CORRAL_LANE_MAX - strlen(opening) - strlen("\r\n\r\n") + (size_t)excess);
        client_says("\r\n\r\n");
        cr_expect_eq(rig.result, excess);
    }
    start(ORDINARY, "GET /");
    say_many('a', 100000);
    client_says(" HTTP/1.1\r\nHost: evil.test\r\n\r\n");
    EXPECT_TAKEN_HAS(rig.inquiries, "more than 64 KiB");
    EXPECT_TAKEN(rig.up.out, "");
}

Test(inspector, a_narrowed_flow_carries_only_http)
{
    start(NARROWED, "SSH-2.0");
    client_says("\r\n");
    EXPECT_TAKEN_HAS(rig.inquiries, "is not HTTP/1");
    EXPECT_TAKEN(rig.up.out, "");
    cr_expect_eq(rig.result, 1);

    start(NARROWED, "");
    server_says("220 ready\r\n");
    EXPECT_TAKEN_HAS(rig.inquiries, "is not HTTP/1");
    EXPECT_TAKEN(rig.down.out, "");
}

Test(inspector, nothing_goes_upstream_before_it_is_permitted)
{
    start(NARROWED, "");
    rig.withholds_answer = true;
    rig_trickle(&rig, &rig.up, BYTES(POST("Content-Length: 2\r\n") "hi"));
    EXPECT_TAKEN(rig.inquiries, "POST /\n");
    EXPECT_TAKEN(rig.up.out, "");
    cr_expect_eq(rig.up.unseen, 0);

    rig.withholds_answer = false;
    rig_run(&rig);
    EXPECT_TAKEN(rig.up.out, POST("Content-Length: 2\r\n") "hi");
}

Test(inspector, a_denial_comes_after_earlier_responses)
{
    start(NARROWED, GET("/a") GET("/b") GET("/secret") GET("/c"));
    EXPECT_TAKEN(rig.inquiries, "GET /a\nGET /b\nGET /secret\n");
    EXPECT_TAKEN(rig.up.out, GET("/a") GET("/b"));
    server_says(OK);
    cr_expect_eq(rig.result, 0);
    rig_trickle(&rig, &rig.down, BYTES(OK));
    EXPECT_TAKEN(rig.down.out, OK OK FORBIDDEN "corral: no rule allows it\n");
    cr_expect_eq(rig.result, 1);

    start(NARROWED, "HEAD /secret HTTP/1.1\r\n" HOST "\r\n");
    EXPECT_TAKEN(rig.down.out, FORBIDDEN);
}

Test(inspector, what_goes_upstream_is_what_was_judged)
{
    static const char *const cases[][3] = {
        {GET("/a/./b//../%63%7e/?x=/../%2f"), "GET /a/c~/\n", GET("/a/c~/?x=/../%2f")},
        {GET("/../a/%2e%2E"), "GET /\n", GET("/")},
        {GET("http://good.test?q"), "GET /\n", GET("/?q")},
        {GET("/\xc3\xa9%c3%a9|%2520"), "GET /%C3%A9%C3%A9%7C%2520\n", GET("/%C3%A9%C3%A9%7C%2520")},
        {GET("/@scope%2fname"), "GET /@scope%2Fname\nGET /@scope/name\n", GET("/@scope%2Fname")},
        {GET("/a;v=1/.git"), "GET /a;v=1/.git\nGET /a/.git\n", GET("/a;v=1/.git")},
        {GET("/a/..//%73ecret"), "GET /secret\n", ""},
        {GET("/%2fsecret"), "GET /%2Fsecret\nGET /secret\n", ""},
        {GET("/;a/secret"), "GET /;a/secret\nGET /secret\n", ""},
    };

    CORRAL_EACH (one, cases) {
        start(NARROWED, (*one)[0]);
        EXPECT_TAKEN(rig.inquiries, (*one)[1]);
        EXPECT_TAKEN(rig.up.out, (*one)[2]);
    }
}

Test(inspector, requests_that_servers_read_differently_are_refused_where_narrowed)
{
    static const char *const cases[][2] = {
        {GET("/a/..%2fb"), "dot segment"},
        {GET("/a%2f%2e%2e/b"), "dot segment"},
        {GET("/a/..;/b"), "dot segment"},
        {GET("/a/..%3bx/b"), "dot segment"},
        {GET("/a/..%20/b"), "dot segment"},
        {GET("/a;x%2fb"), "encoded slash and a semicolon"},
        {GET("/a\\b"), "backslash"},
        {GET("/a%5cb"), "backslash"},
        {GET("/a%00"), "control character"},
        {GET("/%c0%ae"), "overlong"},
        {GET("/%252e"), "encoded twice"},
        {GET("/%25%32%66"), "encoded twice"},
        {GET("/%u002e"), "malformed percent-escape"},
        {GET("/a#/../b"), "fragment"},
        {"delete / HTTP/1.1\r\n" HOST "\r\n", "capitals"},
        {POST("X-HTTP-Method-Override: DELETE\r\n"), "overrides"},
        {POST("x_original_url: /secret\r\n"), "overrides"},
        {"CONNECT good.test:22 HTTP/1.1\r\n" HOST "\r\n", "tunnel"},
    };

    CORRAL_EACH (one, cases) {
        expect_bad_request(NARROWED, (*one)[0], (*one)[1]);
        EXPECT_TAKEN(rig.up.out, "");
        start(ORDINARY, (*one)[0]);
        EXPECT_TAKEN(rig.up.out, (*one)[0]);
    }
}

Test(inspector, the_body_of_a_get_cannot_become_a_request)
{
    start(NARROWED,
          "GET / HTTP/1.1\r\n" HOST "Connection: keep-alive\r\nContent-Length: 9\r\n\r\n");
    EXPECT_TAKEN(rig.up.out,
                 "GET / HTTP/1.1\r\n" HOST "Content-Length: 9\r\nConnection: close\r\n\r\n");
}

Test(inspector, content_is_left_to_the_owner_and_no_more)
{
    start(NARROWED, POST("Content-Length: 1000\r\n") "ab");
    cr_expect_eq(rig.up.unseen, 998);
    rig.up.unseen -= 997;
    client_says("c" GET("/next"));
    EXPECT_TAKEN(rig.inquiries, "POST /\nGET /next\n");
    cr_expect_eq(rig.up.unseen, 0);

    server_says("HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n100\r\ndata: 1\n\n");
    EXPECT_TAKEN_HAS(rig.down.out, "100\r\ndata: 1\n\n");
    cr_expect_eq(rig.down.unseen, 0x100 - 9);
    rig.down.unseen = 0;
    server_says("\r\n0\r\nSum: 1\r\n\r\n" OK);
    EXPECT_TAKEN(rig.down.out, "\r\n0\r\nSum: 1\r\n\r\n" OK);
}

Test(inspector, responses_without_a_body_keep_their_turn)
{
    static const char responses[] = "HTTP/1.1 103 Hints\r\n\r\n"
                                    "HTTP/1.1 204 None\r\n\r\n"
                                    "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"
                                    "HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked\r\n\r\n";

    start(NARROWED, POST("Expect: 100-continue\r\nContent-Length: 1\r\n"));
    server_says("HTTP/1.1 100 Continue\r\n\r\n");
    EXPECT_TAKEN(rig.down.out, "HTTP/1.1 100 Continue\r\n\r\n");
    client_says("xHEAD / HTTP/1.1\r\n" HOST "\r\n" GET("/") GET("/secret"));
    server_says(responses);
    EXPECT_TAKEN(rig.down.out, corral_arena_printf(&rig.arena, "%s%s", responses,
                                                   FORBIDDEN "corral: no rule allows it\n"));
}

Test(inspector, an_old_server_is_understood)
{
    start(NARROWED, GET("/") GET("/secret"));
    server_says("HTTP/1.0 200\nA: b\n c\n\nto the end");
    rig_end(&rig, &rig.down);
    EXPECT_TAKEN(rig.down.out, "HTTP/1.0 200 \r\nA: b c\r\n\r\nto the end");
    cr_expect(rig.down.out_ended && rig.result == 1);
}

Test(inspector, an_ambiguous_response_is_refused)
{
    start(ORDINARY, GET("/"));
    server_says("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n");
    EXPECT_TAKEN_HAS(rig.inquiries, "the server's response gives its length in more than one way");
    EXPECT_TAKEN_HAS(rig.down.out, "HTTP/1.1 502 ");

    start(ORDINARY, GET("/"));
    server_says("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nz\r\n");
    cr_expect_eq(rig.result, -EPROTO);
}

Test(inspector, only_a_101_makes_the_flow_opaque)
{
    start(NARROWED, UPGRADE("websocket") GET("/secret"));
    EXPECT_TAKEN(rig.up.out, UPGRADE("websocket"));
    server_says(OK);
    EXPECT_TAKEN(rig.inquiries, "GET /\nGET /secret\n");
    EXPECT_TAKEN(rig.up.out, "");

    start(NARROWED, UPGRADE("websocket") "early");
    server_says(SWITCHED("WebSocket") "frame");
    EXPECT_TAKEN(rig.up.out, UPGRADE("websocket") "early");
    EXPECT_TAKEN(rig.down.out, SWITCHED("WebSocket") "frame");
    cr_expect(rig.up.unseen == UINT64_MAX && rig.down.unseen == UINT64_MAX);
}

Test(inspector, only_websocket_upgrades_a_narrowed_flow)
{
    start(NARROWED, UPGRADE("h2c"));
    EXPECT_TAKEN(rig.up.out, "GET / HTTP/1.1\r\n" HOST "Connection: Upgrade\r\n\r\n");
    server_says(SWITCHED("h2c"));
    EXPECT_TAKEN_HAS(rig.down.out, "HTTP/1.1 502 ");

    start(NARROWED, UPGRADE("websocket"));
    server_says(SWITCHED("h2c"));
    EXPECT_TAKEN_HAS(rig.down.out, "HTTP/1.1 502 ");

    start(ORDINARY, UPGRADE("h2c"));
    server_says(SWITCHED("h2c"));
    cr_expect_eq(rig.up.unseen, UINT64_MAX);
}

Test(inspector, a_long_pipeline_waits_for_responses)
{
    start(ORDINARY, "");
    for (int i = 0; i < 130; i++)
        client_says(GET("/"));
    cr_expect_eq(strlen(rig_take(&rig, &rig.up.out)), 128 * strlen(GET("/")));
    server_says(OK);
    EXPECT_TAKEN(rig.up.out, GET("/"));
}
