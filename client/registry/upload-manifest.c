/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/upload-manifest.h"

#include <string.h>

#include "base/text.h"
#include "registry/upload.h"

int upload_probe_manifest(struct endpoint *endpoint, const char *name)
{
        _cleanup_response_ struct http_response *response = NULL;
        _cleanup_free_ char *url = NULL;
        const char *type;
        int r;

        r = endpoint_url(endpoint, "manifests", name, &url);
        if (r >= 0)
                r = endpoint_send(
                        endpoint,
                        &(struct http_request){ .method = "HEAD", .url = url, .accept = MANIFEST_TYPES },
                        &response);
        if (r < 0 || !http_succeeded(response))
                return r < 0 ? r : MANIFEST_ABSENT;

        type = response->headers[HTTP_CONTENT_TYPE] ?: "";
        return text_after(type, MEDIA_OCI_INDEX) || text_after(type, MEDIA_DOCKER_INDEX) ? MANIFEST_IS_INDEX
                                                                                         : MANIFEST_PRESENT;
}

/* The protocol has no answer for this. Registries give status 415, or one of these codes. */
static bool refuses_types(const struct http_response *response)
{
        static const char *const codes[] = { "MANIFEST_INVALID", "TAG_INVALID", "UNSUPPORTED" };
        _cleanup_json_ json_t *body = NULL;
        const char *code;

        if (response->status == 415)
                return true;
        if (response->status / 100 != 4 || json_parse(response->text ?: "", response->text_size, &body) < 0)
                return false;

        code = json_member_text(sym_json_array_get(json_member(body, "errors"), 0), "code");
        for (size_t i = 0; code && i < ELEMENTSOF(codes); i++)
                if (strcmp(code, codes[i]) == 0)
                        return true;
        return false;
}

int upload_manifest(struct endpoint *endpoint, const struct document *manifest, const char *name)
{
        _cleanup_response_ struct http_response *response = NULL;
        struct http_request request = {
                .method = "PUT",
                .content_type = manifest->media_type,
                .body = manifest->text,
                .body_size = manifest->blob.size,
                .patience = PATIENCE_COMMIT,
        };
        _cleanup_free_ char *url = NULL;
        bool for_types;
        int r;

        r = endpoint_url(endpoint, "manifests", name, &url);
        if (r < 0)
                return r;

        request.url = url;
        r = endpoint_send(endpoint, &request, &response);
        if (r < 0)
                return r;

        for_types = refuses_types(response);
        r = upload_check_stored(endpoint, response, &manifest->blob);
        return r == -EREMOTEIO && for_types ? -EMEDIUMTYPE : r;
}
