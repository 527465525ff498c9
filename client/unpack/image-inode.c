/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/image-inode.h"

#include <string.h>

#include "base/error.h"
#include "erofs/disk.h"

static int take_xattr(void *userdata, const struct tar_xattr *xattr)
{
        struct inode *inode = userdata;

        if (strcmp(xattr->name, EROFS_XATTR_REDIRECT) == 0 && xattr->size < sizeof(inode->redirect))
                *(char *) mempcpy(inode->redirect, xattr->value, xattr->size) = '\0';
        if (is_overlay_xattr(xattr->name, false))
                return 0;

        if (!buffer_append(&inode->names, xattr->name, strlen(xattr->name) + 1) ||
            !buffer_append(&inode->values, xattr->value, xattr->size) ||
            !buffer_append(&inode->xattrs, xattr, sizeof(*xattr)))
                return error_oom();
        return 0;
}

int image_inode_read(struct erofs_reader *reader, const struct erofs_inode *found, struct inode *inode)
{
        struct tar_xattr *xattrs;
        int r;

        inode->st = found->st;
        inode_reset(inode);
        r = erofs_list_xattrs(reader, found, take_xattr, inode);
        if (r >= 0 && S_ISLNK(found->st.st_mode)) {
                r = erofs_read_link(reader, found, inode->link);
                inode->entry.link = inode->link;
        }
        if (r < 0)
                return r;
        if ((inode->entry.size > 0) != (inode->redirect[0] == '/'))
                return error_set(-EBADMSG, "the metadata image does not say where its content is");

        /* Only now have the names and values stopped moving. They were written in order. */
        inode->entry.xattrs = xattrs = (void *) inode->xattrs.data;
        inode->entry.n_xattrs = inode->xattrs.size / sizeof(*xattrs);
        for (size_t i = 0, name = 0, value = 0; i < inode->entry.n_xattrs; value += xattrs[i++].size) {
                xattrs[i].name = inode->names.data + name;
                xattrs[i].value = inode->values.data + value;
                name += strlen(xattrs[i].name) + 1;
        }
        return 0;
}

static int is_marker(void *userdata, const struct tar_xattr *xattr)
{
        (void) userdata;
        return strcmp(xattr->name, opaque_xattr(false)) == 0;
}

int image_inode_is_opaque(struct erofs_reader *reader, const struct erofs_inode *found)
{
        return erofs_list_xattrs(reader, found, is_marker, NULL);
}
