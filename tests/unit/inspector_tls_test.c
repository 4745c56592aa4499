/*
 * Tests what the inspector makes of TLS. OpenSSL plays both ends, in memory, and no file can be
 * opened once the authorities are made.
 */
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "inspector_fixture.h"
#include "network/authority.h"

/* One end of the connection, and what it has read. */
struct end {
    SSL *ssl;
    struct corral_buffer heard;
    bool heard_goodbye;
};

static struct rig rig;
static struct corral_error err;
static struct corral_authority *world, *session, *program; /* Each trusts the one before. */
static struct end client, server;
static struct rlimit files;

static void publish(const struct corral_authority *authority, const char *path)
{
    FILE *file = fopen(path, "we");

    cr_assert(file && fputs(corral_authority_certificate(authority), file) >= 0);
    fclose(file);
}

static void set_up(void)
{
    scratch_enter();
    cr_assert_eq(mkdir("hashed", 0700), 0);
    ASSERT_OK(corral_authority_new(NULL, "none", &world, &err));
    publish(world, "hashed/0123abcd.0");
    ASSERT_OK(corral_authority_new(NULL, "none:hashed", &session, &err));
    publish(session, "session.pem");
    ASSERT_OK(corral_authority_new("session.pem", "none", &program, &err));

    cr_assert_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, files.rlim_max}), 0);
}

static void close_end(struct end *end)
{
    SSL_free(end->ssl);
    corral_buffer_free(&end->heard);
    *end = (struct end){0};
}

static void tear_down(void)
{
    setrlimit(RLIMIT_NOFILE, &files);
    close_end(&client);
    close_end(&server);
    rig_close(&rig);
    corral_authority_free(&world);
    corral_authority_free(&session);
    corral_authority_free(&program);
    scratch_remove();
}

TestSuite(inspector_tls, .init = set_up, .fini = tear_down, .timeout = TIMEOUT_S);

static void listen_to(struct end *end)
{
    char text[4096];
    size_t size;

    ERR_clear_error();
    while (end->ssl && SSL_read_ex(end->ssl, text, sizeof(text), &size))
        cr_assert_eq(corral_buffer_append(&end->heard, text, size), 0);
    end->heard_goodbye = end->ssl && SSL_get_shutdown(end->ssl) & SSL_RECEIVED_SHUTDOWN;
}

static void converse(void)
{
    enum { ROUNDS_IN_TWO_HANDSHAKES = 8 };

    for (int i = 0; i < ROUNDS_IN_TWO_HANDSHAKES; i++) {
        listen_to(&client);
        listen_to(&server);
        rig_run(&rig);
    }
}

static void say(struct end *end, const char *text)
{
    cr_assert_gt(SSL_write(end->ssl, text, (int)strlen(text)), 0);
    converse();
}

static void open_client(struct corral_authority *trust, const char *name)
{
    close_end(&client);
    client.ssl = corral_authority_approach(trust, name, &rig.down.out, &rig.up.in);
    X509_VERIFY_PARAM_set_flags(SSL_get0_param(client.ssl), X509_V_FLAG_X509_STRICT);
}

/* The server shows a certificate for `shown`, from `issuer`. */
static void intercept(const char *host, bool narrowed, struct corral_authority *issuer,
                      const char *shown)
{
    rig_open(&rig, host, narrowed, session);
    open_client(program, host);
    close_end(&server);
    server.ssl = corral_authority_pose(issuer, shown, &rig.up.out, &rig.down.in);
    converse();
}

/* Returns a real hello, as one record, for the rig to be fed. */
static struct corral_buffer make_hello(bool narrowed, const char *name)
{
    rig_open(&rig, "good.test", narrowed, NULL);
    open_client(program, name);
    listen_to(&client);

    struct corral_buffer hello = rig.up.in;
    rig.up.in = (struct corral_buffer){0};
    return hello;
}

static void expect_alert(uint8_t description)
{
    cr_expect_eq(rig.result, 1);
    cr_expect_eq(corral_buffer_size(&rig.up.out), 0);
    cr_assert_eq(corral_buffer_size(&rig.down.out), 7);
    cr_expect(rig.down.out.data[0] == SSL3_RT_ALERT && rig.down.out.data[6] == description);
}

Test(inspector_tls, a_hello_that_agrees_passes_unchanged)
{
    /* For an address, a client sends no name. */
    static const char *const cases[][2] = {
        {"GOOD.test.", ""}, {"203.0.113.1", ""}, {"friend.test", "claim friend.test\n"}};

    CORRAL_EACH (one, cases) {
        CORRAL_AUTO_BUFFER struct corral_buffer hello = make_hello(ORDINARY, (*one)[0]);

        rig_trickle(&rig, &rig.up, hello.data, hello.end);
        EXPECT_TAKEN(rig.inquiries, (*one)[1]);
        cr_assert_eq(corral_buffer_size(&rig.up.out), hello.end);
        cr_expect_arr_eq(corral_buffer_front(&rig.up.out), hello.data, hello.end);
        cr_expect(rig.up.unseen == UINT64_MAX && rig.down.unseen == UINT64_MAX);
    }
}

Test(inspector_tls, another_name_is_found_however_the_hello_is_split)
{
    CORRAL_AUTO_BUFFER struct corral_buffer hello = make_hello(ORDINARY, "evil.test");

    for (size_t i = SSL3_RT_HEADER_LENGTH; i < hello.end; i++)
        rig_trickle(&rig, &rig.up, (uint8_t[]){SSL3_RT_HANDSHAKE, 0, 0, 0, 1, hello.data[i]}, 6);
    EXPECT_TAKEN(rig.inquiries, "claim evil.test\n");
    expect_alert(SSL_AD_ACCESS_DENIED);
}

static void feed_extensions(const char *extensions, size_t size)
{
    uint8_t hello[256] = {
        SSL3_RT_HANDSHAKE,   3, 1, 0, (uint8_t)(44 + size), 1, 0, 0, (uint8_t)(40 + size),
        [48] = (uint8_t)size};

    memcpy(hello + 49, extensions, size);
    rig_open(&rig, "a", ORDINARY, NULL);
    rig_feed(&rig, &rig.up, hello, 49 + size);
}

Test(inspector_tls, a_malformed_hello_is_refused)
{
#define NAMED_A "\0\0\0\6\0\4\0\0\1a"
    static const struct {
        const char *bytes;
        size_t size;
    } cases[] = {
        {BYTES(NAMED_A NAMED_A)},       {BYTES("\0\0\0\12\0\10\0\0\1a\0\0\1b")},
        {BYTES("\0\0\0\6\0\4\1\0\1a")}, {BYTES("\0\0\0\7\0\4\0\0\1a")},
        {BYTES(NAMED_A "\0")},
    };

    CORRAL_EACH (one, cases) {
        feed_extensions(one->bytes, one->size);
        EXPECT_TAKEN_HAS(rig.inquiries, "refusal: the TLS hello is malformed");
        expect_alert(SSL_AD_DECODE_ERROR);
    }
    feed_extensions(BYTES(NAMED_A));
    cr_expect_eq(rig.up.unseen, UINT64_MAX);

    rig_open(&rig, "a", ORDINARY, NULL);
    rig_feed(&rig, &rig.up, BYTES("\25\3\1\0\2\1\132"));
    expect_alert(SSL_AD_DECODE_ERROR);
}

Test(inspector_tls, a_narrowed_flow_needs_an_authority)
{
    CORRAL_AUTO_BUFFER struct corral_buffer hello = make_hello(NARROWED, "good.test");

    rig_feed(&rig, &rig.up, hello.data, hello.end);
    EXPECT_TAKEN_HAS(rig.inquiries, "`intercept`");
    expect_alert(SSL_AD_ACCESS_DENIED);
}

Test(inspector_tls, intercepted_requests_are_judged)
{
    static const char *const hosts[] = {
        "good.test", "203.0.113.1", "2001:db8::1",
        "a-name-that-is-too-long-for-the-subject.of-a-certificate.good.test"};

    CORRAL_EACH (host, hosts) {
        intercept(*host, NARROWED, world, *host);
        cr_expect_eq(rig.up.out.capacity, 0);
        say(&client, "GET /a/../b HTTP/1.0\r\n\r\nGET /secret HTTP/1.0\r\n\r\n");
        EXPECT_TAKEN(rig.inquiries, "GET /b\nGET /secret\n");
        EXPECT_TAKEN(server.heard, "GET /b HTTP/1.0\r\n\r\n");
        say(&server, OK);
        EXPECT_TAKEN_HAS(client.heard, OK "HTTP/1.1 403 ");
        cr_expect(rig.result == 1 && client.heard_goodbye);
    }
}

Test(inspector_tls, requests_are_judged_even_if_not_narrowed)
{
    intercept("good.test", ORDINARY, world, "good.test");
    say(&client, GET("/a/../b"));
    EXPECT_TAKEN(rig.inquiries, "GET /b\n");
    EXPECT_TAKEN(server.heard, GET("/a/../b"));
    cr_expect(rig.up.unseen == 0 && rig.down.unseen == 0);
}

Test(inspector_tls, an_unproven_server_gets_no_request)
{
    const struct {
        struct corral_authority *issuer;
        const char *shown, *cause;
    } cases[] = {
        {world, "other.test", "certificate is not trusted: hostname mismatch"},
        {program, "good.test", "certificate is not trusted: unable to get local issuer"},
        {session, "good.test", "certificate is not trusted: unable to get local issuer"},
    };

    CORRAL_EACH (one, cases) {
        intercept("good.test", NARROWED, one->issuer, one->shown);
        say(&client, GET("/"));
        EXPECT_TAKEN(server.heard, "");
        EXPECT_TAKEN_HAS(rig.inquiries, one->cause);

        const char *response = rig_take(&rig, &client.heard);
        cr_expect(strstr(response, "HTTP/1.1 502 ") && strstr(response, one->cause), "%s",
                  response);
    }
}

Test(inspector_tls, a_program_that_cannot_be_intercepted_is_recorded)
{
    rig_open(&rig, "good.test", NARROWED, session);
    open_client(session, "good.test");
    converse();
    EXPECT_TAKEN_HAS(rig.inquiries, "did not accept TLS from the session's authority");

    rig_open(&rig, "good.test", NARROWED, session);
    open_client(program, "good.test");
    cr_assert_eq(SSL_set_alpn_protos(client.ssl, (const uint8_t *)"\2h2", 3), 0);
    converse();
    EXPECT_TAKEN_HAS(rig.inquiries, "no application protocol");

    rig_open(&rig, "good.test", NARROWED, session);
    open_client(program, "good.test");
    SSL_set_security_level(client.ssl, 0);
    SSL_set_min_proto_version(client.ssl, TLS1_VERSION);
    SSL_set_max_proto_version(client.ssl, TLS1_1_VERSION);
    converse();
    EXPECT_TAKEN_HAS(rig.inquiries, "unsupported protocol");
}

Test(inspector_tls, truncation_is_passed_on_faithfully)
{
    for (int polite = 0; polite <= 1; polite++) {
        intercept("good.test", NARROWED, world, "good.test");
        say(&client, GET("/"));
        if (polite)
            SSL_shutdown(client.ssl);
        rig_end(&rig, &rig.up);
        converse();
        cr_expect(rig.up.out_ended && !rig.down.out_ended && server.heard_goodbye == polite);

        say(&server, "HTTP/1.1 200 OK\r\n\r\nso far");
        if (polite)
            SSL_shutdown(server.ssl);
        rig_end(&rig, &rig.down);
        converse();
        EXPECT_TAKEN(client.heard, "HTTP/1.1 200 OK\r\n\r\nso far");
        cr_expect(rig.down.out_ended && client.heard_goodbye == polite);
    }
}

Test(inspector_tls, a_slow_reader_holds_the_server_back)
{
    static const char block[16 << 10];
    size_t sent = 0;

    intercept("good.test", NARROWED, world, "good.test");
    say(&client, GET("/"));
    say(&server, "HTTP/1.1 200 OK\r\n\r\n");
    rig_take(&rig, &client.heard);
    for (; corral_buffer_size(&rig.down.in) < CORRAL_LANE_MAX; sent += sizeof(block)) {
        cr_assert_lt(sent, 8 * (size_t)CORRAL_LANE_MAX);
        cr_assert_gt(SSL_write(server.ssl, block, sizeof(block)), 0);
        rig_run(&rig);
    }
    converse();
    cr_expect_eq(corral_buffer_size(&client.heard), sent);
}

Test(inspector_tls, trusted_certificates_that_cannot_be_read_are_an_error)
{
    struct corral_authority *authority = NULL;

    setrlimit(RLIMIT_NOFILE, &files);
    expect_refusal(corral_authority_new("missing", NULL, &authority, &err), &err, ENOENT,
                   "cannot read trusted certificates from missing: No such file or directory");
    expect_refusal(corral_authority_new("/dev/null", NULL, &authority, &err), &err, EBADMSG,
                   "cannot read trusted certificates from /dev/null: it holds none");
}
