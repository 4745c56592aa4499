/*
 * The network through libcorral's public header: that each call reaches the real supervisor as it
 * was given.
 */
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>

#include "client_fixture.h"

#define ASK "{\"network\": {\"unlisted\": \"ask\"}}"
#define WEB                                                                            \
    "{\"host\": \"a.test\", \"action\": \"allow\", \"ops\": [\"connect\"], \"http\": " \
    "[{\"methods\": [\"GET\"], \"path\": \"/docs\"}]}"

TestSuite(client_network, .init = set_up, .fini = tear_down, .timeout = TIMEOUT_S);

static struct corral_record *decide_unlisted(const char *host)
{
    return CALL(decide_network, NULL, ASK, CORRAL_NET_CONNECT, host, 443);
}

/* Returns the port. The backlog takes the connections, and the socket lasts as long as the test. */
static unsigned listen_on_loopback(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    cr_assert_geq(fd, 0);
    cr_assert_eq(bind(fd, (struct sockaddr *)&address, size), 0);
    cr_assert_eq(listen(fd, 1), 0);
    cr_assert_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    return ntohs(address.sin_port);
}

Test(client_network, a_sessions_rules_change_and_decide)
{
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, "{\"live\": [\"network\"]}");
    struct corral_scope scope = {corral_record_text(answer(open_session()), "id")};

    EXPECT_TEXT(CALL(change_rules, &scope, "{\"add_network\": [" WEB "]}"), "network[0].host",
                "a.test");
    EXPECT_ACTION(CALL(decide_network, &scope, NULL, CORRAL_NET_RESOLVE, "a.test", 0), "allow");
    EXPECT_ACTION(CALL(decide_network, &scope, NULL, CORRAL_NET_SENDTO, "a.test", 80), "deny");
    EXPECT_ACTION(CALL(decide_http, &scope, NULL, "a.test", 80, NULL, "/docs/a"), "allow");
    EXPECT_ACTION(CALL(decide_http, &scope, NULL, "a.test", 80, "POST", "/docs/a"), "deny");
    EXPECT_ACTION(CALL(decide_http, &scope, NULL, "a.test", 80, NULL, NULL), "deny");
    EXPECT_NUMBER(CALL(change_rules, &scope, "{\"replace_network\": true}"), "network", 0);
}

Test(client_network, a_question_is_an_event)
{
    unsigned port = listen_on_loopback();
    char policy[128], script[64];

    snprintf(policy, sizeof(policy),
             "{\"network\": {\"rules\": [{\"host\": \"localhost\", \"ports\": [%u], "
             "\"action\": \"ask\"}]}}",
             port);
    snprintf(script, sizeof(script), "bash -c 'exec 3<>/dev/tcp/127.0.0.1/%u'", port);
    corral_spec_set_text(spec, CORRAL_SPEC_POLICY, policy);
    EXPECT_NUMBER(result(execute(script)), "exit_code", 1);

    corral_spec_set_number(spec, CORRAL_SPEC_QUESTIONS, 1);
    struct corral_request *run = execute(script);
    cr_assert_eq(wait_for(run, CORRAL_EVENT_FINISHED), CORRAL_EVENT_ASKED);

    struct corral_record *asked = corral_request_event(run);
    EXPECT_TEXT(asked, "question.domain", "network");
    OK(corral_client_consent(client, (uint32_t)corral_record_number(asked, "question.id"),
                             CORRAL_CONSENT_ONCE, &failure));
    EXPECT_NUMBER(result(run), "exit_code", 0);
}

Test(client_network, the_strict_switch_denies_what_would_be_asked)
{
    CALL(set_strict_network, 1);
    EXPECT_NUMBER(CALL(get_rules, NULL), "strict_network", 1);
    EXPECT_ACTION(decide_unlisted("a.test"), "deny");
    CALL(set_strict_network, 0);
    EXPECT_ACTION(decide_unlisted("a.test"), "ask");
}

Test(client_network, a_threat_list_comes_from_a_file_or_in_pieces)
{
    char path[PATH_MAX];

    EXPECT_NUMBER(result(execute("echo bad.test >list")), "exit_code", 0);
    cr_assert(realpath("list", path));
    EXPECT_NUMBER(CALL(load_threats, LIST(path)), "count", 1);
    EXPECT_ACTION(decide_unlisted("bad.test"), "deny");

    EXPECT_NUMBER(CALL(load_threat_text, "a.test\nb.t", 10, 0, CORRAL_THREATS_MORE), "count", 1);
    EXPECT_NUMBER(CALL(load_threat_text, "est", 3, 10, 0), "count", 2);
    REFUSED(corral_client_load_threat_text(client, "a", 1, 0, 2, &made, &failure), UNSUPPORTED,
            ENOTSUP);

    struct corral_record *threats = CALL(get_threats, LIST("x.b.test", "bad.test"));
    EXPECT_TEXT(threats, "listed[0]", "b.test");
    EXPECT_TEXT(threats, "listed[1]", "");
    CALL(clear_threats);
    EXPECT_NUMBER(CALL(get_threats, NULL), "count", 0);
    EXPECT_ACTION(decide_unlisted("b.test"), "ask");
}
