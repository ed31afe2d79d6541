#pragma once

#include "packer/integrity/repair.h"

namespace packfs {

// Sets the damaged leaf `objects` aside, and moves the leaves that can be read out of them. Then
// one commit drops every other leaf, and makes its files anew from their members in the containers.
// A container that may hold more of them is set aside first. The caller holds the maintenance lock.
Status repair_leaves(WritableVolume& volume, std::span<const Container> objects,
                     const Progress& progress, RepairReport& report);

}  // namespace packfs
