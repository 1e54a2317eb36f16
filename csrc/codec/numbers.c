/* Doubles to and from text: Giulietti's Schubfach to print, and the Eisel-Lemire method to read. */
#include "codec.h"

typedef unsigned __int128 Wide;

#define LEAST_POWER (-343)
#define MOST_POWER 324
#define LAST_EXACT_POWER 55
#define LIMBS 18

/* The leading 128 bits of each power of ten, rounded down. */
static struct {
    uint64_t high, low;
} powers[MOST_POWER - LEAST_POWER + 1];
static char digit_pairs[200];

static void record_power(int exponent, const uint64_t *limbs) {
    int top = LIMBS - 1;
    while (!limbs[top]) top--;
    int shift = __builtin_clzll(limbs[top]);
    powers[exponent - LEAST_POWER].high = (uint64_t)((((Wide)limbs[top] << 64 | limbs[top - 1]) << shift) >> 64);
    powers[exponent - LEAST_POWER].low = (uint64_t)((((Wide)limbs[top - 1] << 64 | limbs[top - 2]) << shift) >> 64);
}

/* A power of ten has the leading bits of the same power of five. */
void numbers_init(void) {
    uint64_t rising[LIMBS] = {[2] = 1}, falling[LIMBS] = {[LIMBS - 1] = UINT64_C(1) << 63};
    for (int exponent = 0; exponent <= MOST_POWER; exponent++) {
        record_power(exponent, rising);
        Wide carry = 0;
        for (int i = 0; i < LIMBS; i++, carry >>= 64) rising[i] = (uint64_t)(carry += (Wide)rising[i] * 5);
    }
    for (int exponent = -1; exponent >= LEAST_POWER; exponent--) {
        Wide rest = 0;
        for (int i = LIMBS - 1; i >= 0; i--, rest %= 5) falling[i] = (uint64_t)((rest = rest << 64 | falling[i]) / 5);
        record_power(exponent, falling);
    }
    for (int i = 0; i < 100; i++) {
        digit_pairs[2 * i] = (char)('0' + i / 10);
        digit_pairs[2 * i + 1] = (char)('0' + i % 10);
    }
}

static inline int floor_log2_pow10(int exponent) { return exponent * 1741647 >> 19; }

static inline int count_digits(uint64_t value) {
    static const uint64_t tens[] = {
        0, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000, 10000000000, 100000000000,
        1000000000000, 10000000000000, 100000000000000, 1000000000000000, 10000000000000000, 100000000000000000,
        1000000000000000000, 10000000000000000000u};
    int guess = (64 - __builtin_clzll(value | 1)) * 1233 >> 12;
    return guess + (value >= tens[guess]);
}

uint8_t *write_digits(uint8_t *out, uint64_t value) {
    uint8_t *end = out + count_digits(value), *at = end;
    for (; value >= 10000; value /= 10000) {
        uint32_t four = (uint32_t)(value % 10000);
        memcpy(at -= 2, digit_pairs + four % 100 * 2, 2);
        memcpy(at -= 2, digit_pairs + four / 100 * 2, 2);
    }
    if (value >= 100) {
        memcpy(at -= 2, digit_pairs + value % 100 * 2, 2);
        value /= 100;
    }
    if (value >= 10) memcpy(at - 2, digit_pairs + value * 2, 2);
    else at[-1] = (uint8_t)('0' + value);
    return end;
}

/* The top 64 bits of the product, made odd if anything was cut off. */
static inline uint64_t scaled(Wide power, uint64_t factor) {
    Wide product = (power >> 64) * factor + ((Wide)(uint64_t)power * factor >> 64);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

/* The fewest digits that read back as this positive double, which is then digits * 10^exponent. */
static uint64_t shortest(uint64_t bits, int *exponent) {
    uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1), biased = bits >> 52;
    uint64_t mantissa = biased ? fraction | UINT64_C(1) << 52 : fraction, odd = mantissa & 1;
    int binary = (biased ? (int)biased : 1) - 1075;
    bool narrow_below = !fraction && biased > 1;
    int decimal = (binary * 1262611 - (narrow_below ? 524031 : 0)) >> 22;
    int shift = binary + floor_log2_pow10(-decimal) + 1;
    Wide power = (Wide)powers[-decimal - LEAST_POWER].high << 64 | powers[-decimal - LEAST_POWER].low;
    power += decimal > 0 || -decimal > LAST_EXACT_POWER;
    /* In quarters of 10^decimal: the double, and the ends of the interval that rounds to it. */
    uint64_t exact = scaled(power, 4 * mantissa << shift);
    uint64_t least = scaled(power, (4 * mantissa - 2 + narrow_below) << shift) + odd;
    uint64_t most = scaled(power, (4 * mantissa + 2) << shift) - odd;
    uint64_t digits = exact / 4, fewer = digits / 10;
    bool down = least <= 40 * fewer, up = 40 * fewer + 40 <= most;
    if (fewer && down != up) {
        *exponent = decimal + 1;
        return fewer + up;
    }
    *exponent = decimal;
    down = least <= 4 * digits, up = 4 * digits + 4 <= most;
    if (down != up) return digits + up;
    return digits + (exact > 4 * digits + 2 || (exact == 4 * digits + 2 && digits & 1));
}

/* The same with one multiplication, as 16 or 17 digits that may end in zeros. False if the double is subnormal or a
 * power of two, or is so near a boundary that the few bits cut off here could matter. */
static inline bool shortest_quickly(uint64_t bits, uint64_t *digits, int *exponent) {
    uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1), biased = bits >> 52;
    if (unlikely(!fraction || !biased)) return false;
    int binary = (int)biased - 1075, decimal = binary * 1262611 >> 22;
    int shift = binary + floor_log2_pow10(-decimal) + 1;
    uint64_t high = powers[-decimal - LEAST_POWER].high, factor = (fraction | UINT64_C(1) << 52) << shift;
    Wide product = (Wide)high * factor + ((Wide)powers[-decimal - LEAST_POWER].low * factor >> 64);
    uint64_t whole = (uint64_t)(product >> 64), part = (uint64_t)product, last = whole % 10;
    /* With 60 bits after the point: how far it is past a multiple of ten, and how far its interval reaches. */
    uint64_t past = last << 60 | part >> 4, reach = high >> (5 - shift), ten = UINT64_C(10) << 60;
    if (unlikely(past - reach + 4 <= 8 || past + reach - ten + 4 <= 8 || part - (UINT64_C(1) << 63) + 4 <= 8))
        return false;
    /* Masks, since which of these holds cannot be predicted. */
    uint64_t down = -(uint64_t)(past < reach), up = -(uint64_t)(past + reach > ten);
    *digits = whole - last + (10 & up) + ((last + (part >> 63)) & ~(down | up));
    *exponent = decimal;
    return true;
}

/* A number below 10^8 as one digit's value in each byte, the first in the lowest. */
static inline uint64_t spread(uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007Fu, twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000Fu;
    return tens | (twos - 10 * tens) << 8;
}

uint8_t *write_double(uint8_t *out, double value) {
    uint64_t bits, digits;
    int exponent;
    memcpy(&bits, &value, sizeof bits);
    *out = '-';
    out += bits >> 63;
    value = fabs(value);
    if (value < 0x1p53 && value == (double)(int64_t)value) return write_digits(out, (uint64_t)(int64_t)value);
    bits &= INT64_MAX;
    if (unlikely(!shortest_quickly(bits, &digits, &exponent)))
        for (digits = shortest(bits, &exponent); digits < 1000000000000000; digits *= 10) exponent--;
    uint64_t is_short = digits < 10000000000000000;
    digits += 9 * digits & -is_short;
    /* Now there are 17 digits: a first, and sixteen more in `rest`. */
    uint32_t leading = (uint32_t)(digits / 100000000);
    uint64_t middle = spread(leading % 100000000), last = spread((uint32_t)(digits % 100000000));
    int count = last ? 17 - __builtin_clzll(last) / 8 : middle ? 9 - __builtin_clzll(middle) / 8 : 1;
    int point = 17 + exponent - (int)is_short;
    uint8_t first = (uint8_t)('0' + leading / 100000000);
    Wide rest = (Wide)(last | 0x3030303030303030u) << 64 | middle | 0x3030303030303030u;
    if (point <= 0 && point > -6) {
        memcpy(out, "0.000000", 8);
        out += 2 - point;
        *out = first;
        memcpy(out + 1, &rest, 16);
        return out + count;
    }
    *out = first;
    memcpy(out + 1, &rest, 16);
    if (unlikely(point >= count) && point <= 21) {
        memset(out + 17, '0', 4);
        return out + point;
    }
    bool scientific = point <= 0 || point > 21;
    int before = scientific ? 1 : point;
    rest >>= 8 * (before - 1);
    out[before] = '.';
    memcpy(out + before + 1, &rest, 16);
    out += count + (count > 1);
    if (!scientific) return out;
    *out++ = 'e';
    *out++ = point > 0 ? '+' : '-';
    return write_digits(out, (uint64_t)(point > 0 ? point - 1 : 1 - point));
}

/* False when 128 bits of the power cannot settle the rounding, or the result is not a normal double. */
static inline bool nearest(uint64_t digits, int exponent, double *value) {
    int zeros = __builtin_clzll(digits);
    digits <<= zeros;
    Wide product = (Wide)digits * powers[exponent - LEAST_POWER].high;
    if ((product >> 64 & 0x1FF) == 0x1FF && (uint64_t)product + digits < digits) {
        Wide finer = (Wide)digits * powers[exponent - LEAST_POWER].low;
        product += finer >> 64;
        if ((product >> 64 & 0x1FF) == 0x1FF && (uint64_t)product == UINT64_MAX && (uint64_t)finer + digits < digits)
            return false;
    }
    uint64_t high = (uint64_t)(product >> 64), top = high >> 63, mantissa = high >> (top + 9);
    int biased = floor_log2_pow10(exponent) + 1086 + (int)top - zeros;
    if (!(uint64_t)product && !(high & 0x1FF) && (mantissa & 3) == 1) return false;
    mantissa = (mantissa + (mantissa & 1)) >> 1;
    if (mantissa >> 53) mantissa >>= 1, biased++;
    if (biased < 1 || biased > 2046) return false;
    uint64_t bits = (uint64_t)biased << 52 | (mantissa & ((UINT64_C(1) << 52) - 1));
    memcpy(value, &bits, sizeof bits);
    return true;
}

static inline bool is_digit(uint8_t byte) { return (uint8_t)(byte - '0') < 10; }

const uint8_t *read_double(const uint8_t *at, double *value) {
    static const double exact_tens[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const uint8_t *start = at;
    bool negative = *at == '-';
    at += negative;
    if (!is_digit(*at) || (*at == '0' && is_digit(at[1]))) return NULL;
    uint64_t digits = 0;
    const uint8_t *first = at;
    for (; is_digit(*at); at++) digits = digits * 10 + (uint64_t)(*at - '0');
    Py_ssize_t count = *first == '0' ? 0 : at - first, exponent = 0;
    if (*at == '.') {
        const uint8_t *fraction = ++at;
        while (!count && *at == '0') at++;
        for (first = at; is_digit(*at); at++) digits = digits * 10 + (uint64_t)(*at - '0');
        if (at == fraction) return NULL;
        count += at - first;
        exponent = fraction - at;
    }
    if ((*at | 0x20) == 'e') {
        Py_ssize_t sign = *++at == '-' ? -1 : 1, stated = 0;
        at += *at == '-' || *at == '+';
        if (!is_digit(*at)) return NULL;
        for (; is_digit(*at); at++)
            if (stated < 1000000000000) stated = stated * 10 + (*at - '0');
        exponent += sign * stated;
    }
    if (count <= 15 && exponent >= -22 && exponent <= 22) {
        double whole = (double)(int64_t)digits;
        *value = exponent < 0 ? whole / exact_tens[-exponent] : whole * exact_tens[exponent];
    } else if (count > 19 || !digits || exponent < LEAST_POWER || exponent > MOST_POWER ||
               !nearest(digits, (int)exponent, value)) {
        char *stop;
        *value = PyOS_string_to_double((const char *)start, &stop, NULL);
        return PyErr_Occurred() ? NULL : at;
    }
    if (negative) *value = -*value;
    return at;
}
