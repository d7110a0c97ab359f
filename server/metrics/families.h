#ifndef PEERCOPY_SERVER_METRICS_FAMILIES_H_
#define PEERCOPY_SERVER_METRICS_FAMILIES_H_

#include <vector>

#include "prometheus/metric_family.h"
#include "server/tenants.h"

namespace peercopy {

// Every metric of docs/monitoring.md, as of now.
std::vector<prometheus::MetricFamily> CollectFamilies(const Tenants& tenants);

}  // namespace peercopy

#endif  // PEERCOPY_SERVER_METRICS_FAMILIES_H_
