"""The C names of what a .proto file declares. Those of types are the ones that protobuf-c gives."""

import re

# protobuf-c puts an underscore after a field with one of these names.
KEYWORDS = frozenset(
    """and and_eq asm auto bitand bitor bool break case catch char class compl const const_cast
    continue default delete do double dynamic_cast else enum explicit extern false float for friend
    goto if inline int long mutable namespace new not not_eq operator or or_eq private protected
    public register reinterpret_cast return short signed sizeof static static_cast struct switch
    template this throw true try typedef typeid typename union unsigned using virtual void volatile
    wchar_t while xor xor_eq""".split()
)
# It misses these: later keywords, and macros of the compiler and the C library.
ALSO_RESERVED = frozenset(
    """alignas alignof char8_t char16_t char32_t co_await co_return co_yield complex concept
    consteval constexpr constinit decltype errno export h_addr h_errno i386 linux noexcept noreturn nullptr
    protobuf_c_boolean requires restrict s6_addr sa_handler sa_sigaction sched_priority si_addr
    si_pid si_status si_uid si_value size_t st_atime st_ctime st_mtime static_assert stderr stdin
    stdout thread_local typeof unix int32_t int64_t uint32_t uint64_t""".split()
)


def snake_case(word: str) -> str:
    return re.sub(r"(?<=[^A-Z])(?=[A-Z])", "_", word).lower()


def camel_case(word: str) -> str:
    return "".join(part[:1].upper() + part[1:] for part in word.split("_"))


def type_name(full_name: str) -> str:
    """shop.OrderLine is Shop__OrderLine."""
    return "__".join(camel_case(word) for word in full_name.split(".") if word)


def function_prefix(full_name: str) -> str:
    """shop.OrderLine is shop__order_line."""
    return "__".join(snake_case(word) for word in full_name.split(".") if word)


def member_name(name: str) -> str:
    return f"{name}_" if name in KEYWORDS or name in ALSO_RESERVED else name
