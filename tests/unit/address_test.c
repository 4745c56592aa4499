/*
 * Tests that every spelling of an address comes to one form.
 */
#include "policy/address.h"

#include "support.h"

static struct corral_address parsed(const char *text)
{
    struct corral_address address;

    cr_assert(corral_address_parse(text, &address), "%s", text);
    return address;
}

Test(address, spellings_come_to_one_form)
{
    static const char *const cases[][2] = {
        {"127.1", "127.0.0.1:80"},
        {"0x7f.1", "127.0.0.1:80"},
        {"0177.0.0.01", "127.0.0.1:80"},
        {"2130706433", "127.0.0.1:80"},
        {"::ffff:127.0.0.1", "127.0.0.1:80"},
        {"[::FFFF:7f00:1]", "127.0.0.1:80"},
        {"2001:DB8:0:0::0001", "[2001:db8::1]:80"},
        {"::", "[::]:80"},
    };

    CORRAL_EACH (c, cases) {
        struct corral_address address = parsed((*c)[0]);

        cr_expect_str_eq(corral_address_format_with_port(&address, 80).text, (*c)[1]);
    }
}

Test(address, refuses_what_is_not_only_an_address)
{
    static const char *const cases[] = {"",           "1.2.3.4 x",  "1.2.3.4.5", "256.1.1.1",
                                        "1.2.3.4:80", "[1.2.3.4]",  "[::1",      "[]",
                                        "[",          "fe80::1%lo", "abc",       "4294967296"};
    struct corral_address address;

    CORRAL_EACH (text, cases)
        cr_expect_not(corral_address_parse(*text, &address), "%s", *text);
}

Test(address, unspecified_counts_as_loopback)
{
    static const struct {
        const char *text;
        bool is_loopback;
    } cases[] = {{"127.9.9.9", true}, {"0.0.0.0", true},    {"::", true},  {"::1", true},
                 {"0.0.0.1", false},  {"128.0.0.1", false}, {"::2", false}};

    CORRAL_EACH (c, cases) {
        struct corral_address address = parsed(c->text);

        cr_expect_eq(corral_address_is_loopback(&address), c->is_loopback, "%s", c->text);
    }
}

Test(address, goes_through_a_whole_socket_address)
{
    static const struct {
        const char *text;
        bool mapped;
        int family;
    } cases[] = {{"192.0.2.1", false, AF_INET},
                 {"192.0.2.1", true, AF_INET6},
                 {"2001:db8::1", false, AF_INET6}};

    CORRAL_EACH (c, cases) {
        struct corral_address address = parsed(c->text), back;
        struct sockaddr_storage storage;
        socklen_t size = corral_address_to_socket(&address, 443, c->mapped, &storage);
        uint16_t port;

        cr_expect_eq(storage.ss_family, c->family);
        cr_assert(corral_address_from_socket(&storage, size, &back, &port));
        cr_expect(corral_address_equal(&address, &back) && port == 443);
        cr_expect_not(corral_address_from_socket(&storage, size - 5, &back, &port));
        storage.ss_family = AF_UNIX;
        cr_expect_not(corral_address_from_socket(&storage, size, &back, &port));
    }
}
