/*
 * Raw calls, since the C library wraps none of them.
 */
#include "base/privilege.h"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "base/fd.h"

int corral_privilege_held(struct corral_capabilities *ret_held)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    int r = corral_check(syscall(SYS_capget, &header, sets));

    if (r < 0)
        return r;
    ret_held->effective = sets[0].effective | (uint64_t)sets[1].effective << 32;
    ret_held->permitted = sets[0].permitted | (uint64_t)sets[1].permitted << 32;
    return 0;
}

int corral_privilege_keep(uint32_t capabilities)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = capabilities, .permitted = capabilities}};

    return corral_check(syscall(SYS_capset, &header, sets));
}

int corral_privilege_filter(const struct sock_filter *code, uint32_t size, unsigned flags)
{
    struct sock_fprog program = {(unsigned short)(size / sizeof(*code)),
                                 (struct sock_filter *)code};

    return corral_check(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}
