package store

// getInodeGeneration is FS_IOC_GETVERSION.
const getInodeGeneration = 0x80087601
