// Has the compiler spell out the parameters of a user's kernel, as the numbers in the symbol of baracuda_signature.
// The user's options can define ordinary names such as N as macros, so every name here has a prefix.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

// A kind of dtype ('h' is bfloat16, 'x' either sign, '?' anything), the bytes of one number, and how many it holds.
template <int baracuda_kind, int baracuda_bytes, int baracuda_lanes> struct baracuda_numbers {};

template <class baracuda_T, bool = __is_enum(baracuda_T)> struct baracuda_type {
  using baracuda_is = baracuda_numbers<'?', 0, 0>;
};
template <class baracuda_T> struct baracuda_type<baracuda_T, true> : baracuda_type<__underlying_type(baracuda_T)> {};
template <class baracuda_T> struct baracuda_type<volatile baracuda_T, false> : baracuda_type<baracuda_T> {};

#define BARACUDA_TYPE(type, ...) \
  template <> struct baracuda_type<type> { using baracuda_is = baracuda_numbers<__VA_ARGS__>; };
#define BARACUDA_INTEGERS(type) \
  BARACUDA_TYPE(signed type, 'i', sizeof(type), 1) BARACUDA_TYPE(unsigned type, 'u', sizeof(type), 1)
#define BARACUDA_VECTORS(type, kind) BARACUDA_TYPE(type##2, kind, 4, 2) BARACUDA_TYPE(type##4, kind, 4, 4)
BARACUDA_TYPE(bool, 'b', 1, 1)
BARACUDA_TYPE(char, 'x', 1, 1)
BARACUDA_INTEGERS(char)
BARACUDA_INTEGERS(short)
BARACUDA_INTEGERS(int)
BARACUDA_INTEGERS(long)
BARACUDA_INTEGERS(long long)
BARACUDA_TYPE(__half, 'f', 2, 1)
BARACUDA_TYPE(__half2, 'f', 2, 2)
BARACUDA_TYPE(__nv_bfloat16, 'h', 2, 1)
BARACUDA_TYPE(__nv_bfloat162, 'h', 2, 2)
BARACUDA_TYPE(float, 'f', 4, 1)
BARACUDA_TYPE(double, 'f', 8, 1)
BARACUDA_TYPE(double2, 'f', 8, 2)
BARACUDA_VECTORS(float, 'f')
BARACUDA_VECTORS(int, 'i')
BARACUDA_VECTORS(uint, 'u')

// A pointer's target can be void or incomplete.
template <class baracuda_T, class = void> constexpr int baracuda_alignment = 1;
template <class baracuda_T>
constexpr int baracuda_alignment<baracuda_T, decltype(void(sizeof(baracuda_T)))> = alignof(baracuda_T);

// How it is passed ('v' by value, 'r' to be read, 'w' to be written), and a value's size or a pointer's alignment.
template <int baracuda_role, int baracuda_size, class baracuda_T> struct baracuda_passed {};
template <int baracuda_role, int baracuda_size, class baracuda_T> struct baracuda_passing {
  using baracuda_is = baracuda_passed<baracuda_role, baracuda_size, typename baracuda_type<baracuda_T>::baracuda_is>;
};
template <class baracuda_T> struct baracuda_parameter : baracuda_passing<'v', sizeof(baracuda_T), baracuda_T> {};
template <class baracuda_T>
struct baracuda_parameter<baracuda_T*> : baracuda_passing<'w', baracuda_alignment<baracuda_T>, baracuda_T> {};
template <class baracuda_T>
struct baracuda_parameter<const baracuda_T*> : baracuda_passing<'r', baracuda_alignment<baracuda_T>, baracuda_T> {};

// A symbol abbreviates the types that recur in it, but not the numbers, so the parameters become one list of numbers.
template <int... baracuda_N> struct baracuda_list {};
template <int... baracuda_N, int baracuda_role, int baracuda_size, int... baracuda_M>
__device__ baracuda_list<baracuda_N..., baracuda_role, baracuda_size, baracuda_M...> operator+(
    baracuda_list<baracuda_N...>, baracuda_passed<baracuda_role, baracuda_size, baracuda_numbers<baracuda_M...>>);
template <class... baracuda_P>
__device__ auto baracuda_describe(void (*)(baracuda_P...))
    -> decltype((baracuda_list<>() + ... + typename baracuda_parameter<baracuda_P>::baracuda_is()));

template <class baracuda_T> __global__ void baracuda_signature() {}
