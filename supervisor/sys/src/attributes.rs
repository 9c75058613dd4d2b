//! Giving a new file the extended attributes of the file that it replaces.

use std::fs::File;

use rustix::fs::XattrFlags;

/// The kernel allows no more for a file's attribute, or for the list of their names.
const LARGEST_ATTRIBUTE: usize = 64 << 10;

/// On Linux, the access control list is among them. One that this user may not set is left out, as with `cp -a`.
pub fn copy_attributes(from: &File, to: &File) {
    // A new file inherits its directory's default list, which the old one need not have. Most have none to remove.
    let _ = rustix::fs::fremovexattr(to, "system.posix_acl_access");
    if rustix::fs::flistxattr(from, &mut [0_u8; 0][..]).unwrap_or(0) == 0 {
        return;
    }
    let mut names = vec![0_u8; LARGEST_ATTRIBUTE];
    let mut value = vec![0_u8; LARGEST_ATTRIBUTE];
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        let _ = rustix::fs::fgetxattr(from, name, &mut value[..]).and_then(|length| {
            rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty())
        });
    }
}
