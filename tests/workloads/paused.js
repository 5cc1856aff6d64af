// For node -r: holds a program back until there is a file named go, so that sonde can attach to it first.
console.log('paused');
while (!require('fs').existsSync('go')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
