/* For each query, the stored vector with the largest inner product. The tuner sets the macros. */
#include <stdint.h>

typedef float floats __attribute__((vector_size(4 * lanes), aligned(4)));
typedef int32_t ints __attribute__((vector_size(4 * lanes)));

/* `stored` has one vector in each column. Of two that tie, the first is found. */
void best_match(const float *queries, const float *stored, int32_t *found) {
    for (int top = 0; top < QUERIES; top += rows) {
        floats best[rows];
        ints where[rows], lane;
        for (int i = 0; i < lanes; i++) lane[i] = i;
        for (int r = 0; r < rows; r++) best[r] = (floats){0} - __builtin_inff(), where[r] = lane;

        for (int left = 0; left < STORED; left += vectors * lanes) {
            floats sums[rows][vectors] = {0};
            for (int d = 0; d < WIDTH; d++) {
                const floats *columns = (const floats *)(stored + (int64_t)d * STORED + left);
                for (int r = 0; r < rows; r++)
                    for (int v = 0; v < vectors; v++)
                        sums[r][v] += queries[(top + r) * WIDTH + d] * columns[v];
            }
            for (int r = 0; r < rows; r++)
                for (int v = 0; v < vectors; v++) {
                    ints better = sums[r][v] > best[r];
                    best[r] = (floats)((better & (ints)sums[r][v]) | (~better & (ints)best[r]));
                    where[r] = (better & (lane + left + v * lanes)) | (~better & where[r]);
                }
        }

        for (int r = 0; r < rows; r++) {
            int won = 0;
            for (int i = 1; i < lanes; i++)
                if (best[r][i] > best[r][won] ||
                    (best[r][i] == best[r][won] && where[r][i] < where[r][won]))
                    won = i;
            found[top + r] = where[r][won];
        }
    }
}
