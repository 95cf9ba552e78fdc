//! The kinds of request and the tags of their fields. A number is never given a second meaning.

pub mod kind {
    pub const HELLO: u8 = 0x01;
    pub const PING: u8 = 0x02;
    pub const REPORT: u8 = 0x03;
    pub const WRITE: u8 = 0x10;
    pub const GET: u8 = 0x20;
    pub const SCAN: u8 = 0x21;
    pub const COUNT: u8 = 0x22;
    pub const HISTORY: u8 = 0x23;
    pub const CHANGES: u8 = 0x24;
    pub const DIFF: u8 = 0x25;
    pub const HOLD: u8 = 0x26;
    pub const RELEASE: u8 = 0x27;
    pub const LOG: u8 = 0x28;
    pub const CREATE: u8 = 0x40;
    pub const ALTER: u8 = 0x41;
    pub const DROP: u8 = 0x42;
    pub const LIST: u8 = 0x43;
    pub const STATUS: u8 = 0x44;
    pub const FLUSH: u8 = 0x45;
    pub const COMPACT: u8 = 0x46;
    pub const ADD_PIN: u8 = 0x47;
    pub const DROP_PIN: u8 = 0x48;
    pub const LIST_PINS: u8 = 0x49;
    pub const BEGIN_IMPORT: u8 = 0x4A;
    pub const SHOW_ALIAS: u8 = 0x4B;
    pub const SET_ALIAS: u8 = 0x4C;
    pub const BRANCH: u8 = 0x4D;
    pub const REVERT: u8 = 0x4E;
    pub const ERASE: u8 = 0x4F;
    pub const BEGIN_LOAD: u8 = 0x50;
    pub const LOAD_STATUS: u8 = 0x51;
    pub const ADD_CHUNK: u8 = 0x52;
    pub const PUBLISH_LOAD: u8 = 0x53;
    pub const ABORT_LOAD: u8 = 0x54;
    pub const BACK_UP: u8 = 0x70;
    pub const RESTORE: u8 = 0x71;
    pub const LIST_BACKUPS: u8 = 0x72;
    pub const CREATE_VIEW: u8 = 0x58;
    pub const LIST_VIEWS: u8 = 0x59;
    pub const REBUILD_VIEW: u8 = 0x5A;
    pub const RECONCILE_VIEW: u8 = 0x5B;
}

pub mod tag {
    pub const COLLECTION: u8 = 0x01;
    pub const TIMEOUT_MS: u8 = 0x02;
    pub const OLDEST_VERSION: u8 = 0x03;
    pub const NEWEST_VERSION: u8 = 0x04;
    pub const TOKEN: u8 = 0x05;

    pub const STREAM: u8 = 0x06;
    pub const PARTITION: u8 = 0x07;
    pub const EPOCH: u8 = 0x08;
    pub const SEQ: u8 = 0x09;
    pub const FOLLOWS: u8 = 0x0A;
    pub const IS_FIRST: u8 = 0x0B;
    pub const COMMIT_TS: u8 = 0x0C;
    pub const MORE: u8 = 0x0D;
    pub const ORIGIN: u8 = 0x0E;
    pub const AUTHOR_CLOCK: u8 = 0x0F;

    pub const AFTER: u8 = 0x10;
    pub const PUT: u8 = 0x11;
    pub const DELETE: u8 = 0x12;
    pub const PATCH: u8 = 0x13;
    pub const DELETE_RANGE: u8 = 0x14;
    pub const DELETE_WHERE: u8 = 0x15;
    pub const CRDT: u8 = 0x16;
    pub const WRITE_ID: u8 = 0x17;
    pub const RETRY: u8 = 0x18;
    pub const FIRST_SENT_TO: u8 = 0x19;
    pub const MESSAGE: u8 = 0x1A;
    pub const ERASE_RANGE: u8 = 0x1B;
    pub const UNTIL_VISIBLE: u8 = 0x1F;
    // These belong to the operation before them.
    pub const BODY: u8 = 0x20;
    pub const IF_VERSION: u8 = 0x21;
    pub const TTL_NS: u8 = 0x22;
    pub const EXPIRES_AT: u8 = 0x23;
    pub const VECTOR: u8 = 0x24;
    pub const MUST_EXIST: u8 = 0x25;
    pub const RANGE_END: u8 = 0x26;
    pub const PARAMETERS: u8 = 0x27;
    pub const VECTORS: u8 = 0x28;

    pub const AS_OF: u8 = 0x30;
    pub const AT_LEAST: u8 = 0x31;
    pub const MAX_LAG_NS: u8 = 0x32;
    pub const BEST_EFFORT: u8 = 0x33;
    pub const WITH_VECTOR: u8 = 0x34;
    pub const SELECT: u8 = 0x35;
    pub const WITH_STATE: u8 = 0x36;

    pub const KEY: u8 = 0x40;
    pub const START: u8 = 0x41;
    pub const END: u8 = 0x42;
    pub const REVERSE: u8 = 0x43;
    pub const LIMIT: u8 = 0x44;
    pub const CONTINUATION: u8 = 0x45;
    pub const FROM: u8 = 0x46;
    pub const TO: u8 = 0x47;
    pub const PREVIEW_BYTES: u8 = 0x48;
    pub const WAIT: u8 = 0x49;
    pub const ERASURES: u8 = 0x4A;
    pub const UNDONE_COMMIT: u8 = 0x4B;
    pub const DRY_RUN: u8 = 0x4C;

    pub const OPTIONS: u8 = 0x60;
    pub const PIN_NAME: u8 = 0x61;
    pub const AT: u8 = 0x62;
    pub const LABEL: u8 = 0x63;
    pub const ID: u8 = 0x64;
    pub const LOAD: u8 = 0x65;
    pub const CHUNK: u8 = 0x66;
    pub const CHECKSUM: u8 = 0x67;
    pub const NAME: u8 = 0x69;
    pub const ALLOW_EMPTY: u8 = 0x6E;

    pub const KEEP: u8 = 0x7B;
    pub const BACKUP: u8 = 0x7C;
    pub const URL: u8 = 0x7D;
    pub const ORIGINAL: u8 = 0x7E;
    pub const UNANNOUNCED: u8 = 0x7F;
    pub const REPAIR: u8 = 0x68;
}
