/*
 * Two netlink requests, for loopback: `ip route add local default` and `ip address add`.
 */
#include "network/routes.h"

#include <linux/rtnetlink.h>
#include <string.h>

#include "base/fd.h"
#include "network/endpoint.h"
#include "network/stand_ins.h"

enum { LOOPBACK_INDEX = 1 };

struct request {
    struct nlmsghdr header;
    uint8_t body[128];
};

static void add(struct request *request, const void *data, size_t size)
{
    memcpy(request->body + request->header.nlmsg_len, data, size);
    request->header.nlmsg_len += (uint32_t)NLMSG_ALIGN(size);
}

static void add_attribute(struct request *request, uint16_t type, const void *data, size_t size)
{
    add(request, &(struct rtattr){(uint16_t)RTA_LENGTH(size), type}, sizeof(struct rtattr));
    add(request, data, size);
}

static void add_address(struct request *request, uint16_t type, struct corral_address address)
{
    size_t skipped = corral_address_is_v4(&address) ? 12 : 0;

    add_attribute(request, type, address.bytes + skipped, sizeof(address) - skipped);
}

static int submit(int fd, uint16_t type, struct request *request)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr body;
    } reply;

    request->header.nlmsg_len += NLMSG_HDRLEN;
    request->header.nlmsg_type = type;
    request->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
    if (send(fd, request, request->header.nlmsg_len, 0) < 0)
        return -errno;
    return recv(fd, &reply, sizeof(reply), 0) == sizeof(reply) ? reply.body.error : -EPROTO;
}

int corral_routes_add(int family)
{
    CORRAL_AUTO_CLOSE int fd =
        corral_check(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    struct rtmsg everything = {.rtm_family = (uint8_t)family,
                               .rtm_table = RT_TABLE_LOCAL,
                               .rtm_protocol = RTPROT_STATIC,
                               .rtm_scope = RT_SCOPE_HOST,
                               .rtm_type = RTN_LOCAL};
    struct ifaddrmsg one = {.ifa_family = (uint8_t)family,
                            .ifa_prefixlen = family == AF_INET ? 32 : 128,
                            .ifa_flags = IFA_F_NODAD,
                            .ifa_index = LOOPBACK_INDEX};
    struct request route = {0}, address = {0};

    add(&route, &everything, sizeof(everything));
    add_attribute(&route, RTA_OIF, &(uint32_t){LOOPBACK_INDEX}, sizeof(uint32_t));
    add_address(&route, RTA_PREFSRC, corral_loopback_of(family));

    /* With AI_ADDRCONFIG, glibc looks up no family in which it has only a loopback address. */
    add(&address, &one, sizeof(one));
    add_address(&address, IFA_LOCAL, corral_stand_in_address(family, 0));

    return fd < 0 ? fd : submit(fd, RTM_NEWROUTE, &route) ?: submit(fd, RTM_NEWADDR, &address);
}
