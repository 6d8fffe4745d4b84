// Stands in for libnvidia-ml under NVIDIA's real bindings. Every answer is read from a file that
// nvml.py writes, so a test can change it while a job runs.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>

enum { UNINITIALIZED = 1, INVALID = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7 };
// A handle is 1 + the GPU's index, plus SLICE times (1 + a MIG slice's index).
enum { SLICE = 256, MAX_SLICES = 7, MAX_PROCESSES = 32 };

typedef struct { unsigned pid; unsigned long long bytes; unsigned instance, compute; } Process;
typedef struct { unsigned pid; unsigned long long at; unsigned sm, memory, enc, dec; } Sample;

static int users;

static const char *text(long device, const char *field) {
  static __thread char path[4096], found[1024];
  snprintf(path, sizeof path, "%s/%ld.%s", getenv("NVML_DOUBLE"), device, field);
  FILE *file = fopen(path, "r");
  found[file ? fread(found, 1, sizeof found - 1, file) : 0] = 0;
  if (file) fclose(file);
  return found;
}

static long number(long device, const char *field) { return atol(text(device, field)); }

static int failure(long device, const char *function) {
  return number(0, function) ?: number(device, function) ?: number(device, "all");
}

#define ENTER(device) \
  if (!users) return UNINITIALIZED; \
  if (failure(device, __func__)) return failure(device, __func__)
#define WHOLE(device) ENTER(device); if (device >= SLICE) return INVALID
#define NO_MIG(device) WHOLE(device); if (number(device, "mig")) return NOT_SUPPORTED
#define COPY(device, field) snprintf(out, size, "%s", text(device, field)); return 0

int nvmlInitWithFlags(unsigned flags) { return failure(0, __func__) ?: (++users, 0); }
int nvmlShutdown(void) { return users ? (--users, 0) : UNINITIALIZED; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { ENTER(0); COPY(0, "driver"); }
int nvmlDeviceGetCount_v2(unsigned *out) { ENTER(0); return *out = number(0, "count"), 0; }
int nvmlDeviceGetName(long d, char *out, unsigned size) { ENTER(d); COPY(d, "name"); }
int nvmlDeviceGetUUID(long d, char *out, unsigned size) { ENTER(d); COPY(d, "uuid"); }
int nvmlDeviceGetMinorNumber(long d, unsigned *out) { WHOLE(d); return *out = 199 + d, 0; }
int nvmlDeviceGetMaxMigDeviceCount(long d, unsigned *out) { WHOLE(d); return *out = MAX_SLICES, 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *out) {
  ENTER(index + 1);
  return *out = index + 1, index < number(0, "count") ? 0 : INVALID;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, long *out) {
  ENTER(0);
  for (long gpu = number(0, "count"); gpu > 0; --gpu)
    for (*out = gpu; *out <= gpu + SLICE * MAX_SLICES; *out += SLICE)
      if (*uuid && !strcmp(uuid, text(*out, "uuid"))) return failure(*out, __func__);
  return NOT_FOUND;
}

int nvmlDeviceGetCudaComputeCapability(long d, int *major, int *minor) {
  WHOLE(d);
  return *major = number(d, "arch") / 10, *minor = number(d, "arch") % 10, 0;
}

int nvmlDeviceGetMigMode(long d, unsigned *current, unsigned *pending) {
  WHOLE(d);
  return (*current = *pending = number(d, "mig")) ? 0 : NOT_SUPPORTED;
}

int nvmlDeviceGetMigDeviceHandleByIndex(long d, unsigned index, long *out) {
  WHOLE(d);
  return *text(*out = d + SLICE * (index + 1), "uuid") ? 0 : NOT_FOUND;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(long d, long *out) {
  ENTER(d);
  return *out = d % SLICE, d < SLICE ? INVALID : 0;
}

int nvmlDeviceGetCurrentClocksEventReasons(long d, unsigned long long *out) {
  WHOLE(d);
  return *out = number(d, "reasons"), 0;
}

int nvmlDeviceGetClockInfo(long d, int clock, unsigned *out) {
  WHOLE(d);
  return *out = number(d, "clock"), 0;
}

int nvmlDeviceGetMaxClockInfo(long d, int clock, unsigned *out) { WHOLE(d); return *out = 2000, 0; }

static unsigned listed(long d, unsigned *pids, unsigned *loads) {
  const char *rest = text(d, "processes");
  unsigned count = 0;
  for (int used; count < MAX_PROCESSES; ++count, rest += used)
    if (sscanf(rest, "%u %u%n", pids + count, loads + count, &used) != 2) break;
  return count;
}

int nvmlDeviceGetUtilizationRates(long d, unsigned out[2]) {
  NO_MIG(d);
  unsigned pids[MAX_PROCESSES], loads[MAX_PROCESSES], count = listed(d, pids, loads);
  for (out[0] = out[1] = 0; count--;) out[0] += loads[count];
  return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long d, unsigned *room, Process *out) {
  ENTER(d);
  unsigned pids[MAX_PROCESSES], loads[MAX_PROCESSES], count = listed(d, pids, loads);
  if (count > *room) return *room = count, TOO_SMALL;
  for (*room = count; count--;) out[count] = (Process){pids[count], 1 << 20};
  return 0;
}

int nvmlDeviceGetProcessUtilization(long d, Sample *out, unsigned *room, unsigned long long since) {
  NO_MIG(d);
  unsigned pids[MAX_PROCESSES], loads[MAX_PROCESSES], count = listed(d, pids, loads);
  if (!out) return *room = MAX_PROCESSES, TOO_SMALL;
  struct timeval now;
  gettimeofday(&now, NULL);
  for (*room = 0; count--;)
    if (loads[count])
      out[(*room)++] = (Sample){pids[count], now.tv_sec * 1000000ULL + now.tv_usec, loads[count]};
  return *room ? 0 : NOT_FOUND;
}
