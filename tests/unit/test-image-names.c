/* SPDX-License-Identifier: Apache-2.0 */
/* Image names, platforms, and where a name leads. Nothing here opens a connection. */
#include "image/platform.h"
#include "registry/endpoint.h"
#include "registry/secret.h"
#include "support/test.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void test_full_names(void **state)
{
        static const char *const cases[][2] = {
                { "debian", "docker.io/library/debian:latest" },
                { "debian:12.5-slim", "docker.io/library/debian:12.5-slim" },
                { "team/app", "docker.io/team/app:latest" },
                { "index.docker.io/debian", "docker.io/library/debian:latest" },
                { "localhost:5000", "docker.io/library/localhost:5000" },
                { "localhost/app", "localhost/app:latest" },
                { "Builder/app", "Builder/app:latest" },
                { "host:5000/a/b__c/d--e.f:V_1", "host:5000/a/b__c/d--e.f:V_1" },
                { "[::1]:5000/app", "[::1]:5000/app:latest" },
                { "example.com/app:v1@" DIGEST, "example.com/app@" DIGEST },
        };
        char text[REFERENCE_TEXT_SIZE];
        struct reference reference;

        (void) state;
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                assert_ok(reference_parse(cases[i][0], &reference));
                assert_string_equal(reference_format(&reference, text), cases[i][1]);
        }
}

static void test_bad_names(void **state)
{
        static const char *const cases[][2] = {
                { "", "lower-case" },
                { "Debian", "lower-case" },
                { "a.b/../c", "lower-case" },
                { "a//b", "lower-case" },
                { "a___b", "lower-case" },
                { "app?x=1", "lower-case" },
                { "app:", "a tag is" },
                { "app:-x", "a tag is" },
                { "app@sha256:12", "a digest is" },
                { DIGEST, "no repository" },
                { "https://example.com/app", "no scheme" },
                { "host:99999/app", "HOST:PORT" },
                { "a.b#c/app", "HOST:PORT" },
        };
        char long_name[REFERENCE_NAME_MAX + 2] = "";
        struct reference reference;

        (void) state;
        for (size_t i = 0; i < ELEMENTSOF(cases); i++)
                assert_fails(reference_parse(cases[i][0], &reference), -EINVAL, cases[i][1]);

        memset(long_name, 'a', REFERENCE_NAME_MAX);
        assert_ok(reference_parse(long_name, &reference));
        long_name[REFERENCE_NAME_MAX] = 'a';
        assert_fails(reference_parse(long_name, &reference), -EINVAL, "longer");
}

static unsigned fit(const char *wanted, const char *offered)
{
        struct platform a, b;

        assert_ok(platform_parse(wanted, &a));
        assert_ok(platform_parse(offered, &b));
        return platform_fit(&a, &b);
}

static void test_platforms(void **state)
{
        const unsigned exact = fit("linux/amd64", "linux/amd64");
        struct platform platform;

        (void) state;
        assert_int_equal(fit("x86_64", "Linux/amd64/v1"), exact);
        assert_int_equal(fit("linux/aarch64", "linux/arm64/v8"), exact);
        assert_int_equal(fit("armv7l", "linux/arm"), exact);
        assert_in_range(fit("linux/arm/v7", "linux/arm/v6"), fit("linux/arm/v7", "linux/arm/v5") + 1,
                        exact - 1);
        assert_in_range(fit("linux/amd64/v3", "linux/amd64"), 1, exact - 1);
        assert_int_equal(fit("linux/amd64", "linux/amd64/v3"), 0);
        assert_int_equal(fit("linux/arm/v6", "linux/arm/v7"), 0);
        assert_int_equal(fit("linux/amd64", "windows/amd64"), 0);

        assert_fails(platform_parse("linux/", &platform), -EINVAL, "not a platform");
        assert_fails(platform_parse("a/b/c/d", &platform), -EINVAL, "not a platform");
}

/* `expected` is the base URLs of the endpoints, in order. */
static void assert_endpoints(const char *image, uint64_t flags, const char *mirrors,
                             const char *const *expected)
{
        const struct lamina_registry_options options = {
                .struct_size = sizeof(options),
                .flags = flags,
                .mirrors = (const char *const[]){ mirrors, NULL },
        };
        _cleanup_(endpoints_freep) struct endpoint *endpoints = NULL;
        struct endpoint_setup setup = { 0 };
        const struct endpoint *endpoint;

        assert_ok(endpoint_setup_init(&setup, image, &options));
        assert_ok(endpoints_new(&setup, &endpoints));
        for (endpoint = endpoints; endpoint && *expected; endpoint = endpoint->next, expected++)
                assert_string_equal(endpoint->base, *expected);
        assert_true(!endpoint && !*expected);
}

#define URLS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static void test_endpoints(void **state)
{
        const char *hub = "https://registry-1.docker.io/v2/library/debian/";

        (void) state;
        assert_endpoints("debian", 0, NULL, URLS(hub));
        assert_endpoints("debian", LAMINA_REGISTRY_PLAIN_HTTP, "cache",
                         URLS("http://cache/v2/library/debian/", hub));
        assert_endpoints("debian", 0, "index.docker.io=a:443/hub, other.example=b",
                         URLS("https://a/v2/hub/library/debian/", hub));
        assert_endpoints("[::1]:5000/app", LAMINA_REGISTRY_PLAIN_HTTP, "", URLS("http://[::1]:5000/v2/app/"));
}

static void test_docker_hub_login(void **state)
{
        static const char text[] = "{\"https://index.docker.io/v1/access-token\": {\"auth\": \"eDp5\"},"
                                   " \"https://index.docker.io/v1/\": {\"auth\": \"bWU6cHc=\"},"
                                   " \"docker.io.example.com\": {\"auth\": \"eDp5\"}}";
        const struct login_query query = { DOCKER_HUB, "library/debian", NULL };
        _cleanup_(login_done) struct login login = { 0 };
        _cleanup_json_ json_t *auths = NULL;

        (void) state;
        assert_ok(json_parse(text, strlen(text), &auths));
        assert_ok(login_from_auths(&query, auths, &login));
        assert_string_equal(login.username, "me");
        assert_string_equal(login.password, "pw");
}

static void test_challenges(void **state)
{
        struct challenge challenge;

        (void) state;
        assert_ok(challenge_parse(
                "Negotiate abc==, basic realm=\"no\", BEARER Realm = \"https://a/t?x=\\\"1\\\"\",,"
                "service=bare,scope=\"repository:a:pull,push\", Other realm=\"no\"",
                &challenge));
        assert_int_equal(challenge.scheme, CHALLENGE_BEARER);
        assert_string_equal(challenge.realm, "https://a/t?x=\"1\"");
        assert_string_equal(challenge.service, "bare");
        assert_string_equal(challenge.scope, "repository:a:pull,push");
        challenge_done(&challenge);

        assert_ok(challenge_parse("Basic realm=\"Bearer, x", &challenge));
        assert_int_equal(challenge.scheme, CHALLENGE_BASIC);
        assert_ok(challenge_parse(NULL, &challenge));
        assert_int_equal(challenge.scheme, CHALLENGE_NONE);
}

static void test_base64(void **state)
{
        static const char *const cases[][2] = {
                { "", "" }, { "f", "Zg==" }, { "fo", "Zm8=" }, { "foo\xfb\xff", "Zm9v+/8=" }
        };

        (void) state;
        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *encoded = NULL, *decoded = NULL;

                assert_ok(base64_encode(cases[i][0], &encoded));
                assert_string_equal(encoded, cases[i][1]);
                assert_ok(base64_decode(encoded, &decoded));
                assert_string_equal(decoded, cases[i][0]);
        }
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_full_names),       cmocka_unit_test(test_bad_names),
                cmocka_unit_test(test_platforms),        cmocka_unit_test(test_endpoints),
                cmocka_unit_test(test_docker_hub_login), cmocka_unit_test(test_challenges),
                cmocka_unit_test(test_base64),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
